/* What a search hands on, whatever its kind. */
#ifndef SPEECH_SEARCH_READING_H
#define SPEECH_SEARCH_READING_H

#include <stdbool.h>
#include <stdint.h>

#include "phrases.h"

#define READING_MAX_TOKENS 256
#define READING_MAX_SPOTS 16

typedef struct {
    uint16_t token;
    uint16_t row; /* where it is spoken; never before the token before */
    float log_prob;
} reading_token_t;

typedef struct {
    reading_token_t tokens[READING_MAX_TOKENS];
    uint16_t count;
} reading_t;

/* A keyword that some hypothesis went through. */
typedef struct {
    char text[PHRASES_MAX_PHRASE + 1];
    uint16_t meaning, first_row, last_row;
    float cost;
    float doubt;    /* of the free reading, once the keyword has proved to be all that was said; else 0 */
    float likeness; /* of its letters and those of the free reading in the same audio */
    bool leading, fired;
} reading_spot_t;

typedef struct {
    reading_spot_t spots[READING_MAX_SPOTS];
    uint16_t count;
} reading_spots_t;

/* The likeliest command that is the whole utterance. */
typedef struct {
    reading_t reading;
    reading_t likeliest; /* of all readings, without the vocabulary's bonus */
    uint16_t meaning;
    float doubt;     /* how unlikely even that is */
    float gap;       /* how much less likely it is than that */
    float lead;      /* how much likelier it is than the next command with another meaning */
    bool like_noise; /* it is likelier that nothing was said */
} reading_command_t;

/* Whether a keyword was heard in or near those rows. */
bool reading_spot_touches(const reading_spot_t *spot, int first_row, int last_row);

/* Whether two keywords were heard in the same stretch of audio. */
bool reading_spots_overlap(const reading_spot_t *a, const reading_spot_t *b);

/* Adds a keyword, unless another hypothesis found it there too: then the lower cost stands. */
void reading_add_spot(reading_spots_t *spots, const reading_spot_t *spot);

#endif
