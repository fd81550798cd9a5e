/* Picks the best few of many, for each of the reasons that a hypothesis is kept. */
#ifndef SPEECH_SEARCH_CHOICE_H
#define SPEECH_SEARCH_CHOICE_H

#include <stdint.h>

#define CHOICE_MAX 8

typedef struct {
    uint16_t item;
    uint32_t kind; /* of the items of one kind, only the best is kept */
    float score;
} choice_entry_t;

/* The items with the highest scores so far, best first. Of equal ones, the earlier wins. */
typedef struct {
    unsigned room, count;
    choice_entry_t entries[CHOICE_MAX];
} choice_t;

static inline void choice_remove(choice_t *choice, unsigned at) {
    for (choice->count--; at < choice->count; at++)
        choice->entries[at] = choice->entries[at + 1];
}

static inline void choice_offer(choice_t *choice, unsigned item, uint32_t kind, float score) {
    choice_entry_t *entries = choice->entries;
    unsigned at = 0;
    while (at < choice->count && entries[at].kind != kind)
        at++;
    if (at == choice->room)
        at--;
    if (at == choice->count)
        choice->count++;
    else if (!(entries[at].score < score))
        return;
    for (; at > 0 && entries[at - 1].score < score; at--)
        entries[at] = entries[at - 1];
    entries[at] = (choice_entry_t){(uint16_t)item, kind, score};
}

/* Drops the items that score less than `floor`. */
static inline void choice_cut(choice_t *choice, float floor) {
    while (choice->count && choice->entries[choice->count - 1].score < floor)
        choice->count--;
}

/* Keeps the best `count` items. */
static inline void choice_trim(choice_t *choice, unsigned count) {
    if (choice->count > count)
        choice->count = count;
}

/* The highest of its scores and `other`. */
static inline float choice_highest(const choice_t *choice, float other) {
    return choice->count && choice->entries[0].score > other ? choice->entries[0].score : other;
}

#endif
