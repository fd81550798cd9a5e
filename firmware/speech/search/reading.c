#include "reading.h"

/* Hypotheses that split a word differently place it a little differently. */
enum { SLACK_ROWS = 3 };

bool reading_spot_touches(const reading_spot_t *spot, int first_row, int last_row) {
    return spot->first_row <= last_row + SLACK_ROWS && first_row <= spot->last_row + SLACK_ROWS;
}

bool reading_spots_overlap(const reading_spot_t *a, const reading_spot_t *b) {
    return reading_spot_touches(a, b->first_row, b->last_row);
}

void reading_add_spot(reading_spots_t *spots, const reading_spot_t *spot) {
    reading_spot_t *worst = NULL;
    for (unsigned i = 0; i < spots->count; i++) {
        reading_spot_t *other = &spots->spots[i];
        if (other->meaning == spot->meaning && reading_spots_overlap(other, spot)) {
            if (!other->fired && spot->cost < other->cost)
                *other = *spot;
            return;
        }
        if (!worst || (other->fired == worst->fired ? other->cost > worst->cost : worst->fired))
            worst = other;
    }
    if (spots->count < READING_MAX_SPOTS) {
        spots->spots[spots->count++] = *spot;
    } else if (worst->fired || spot->cost < worst->cost) {
        *worst = *spot;
    }
}
