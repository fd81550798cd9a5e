/* Reads a phrase table in place. protocol/phrases.md has the format. */
#ifndef SPEECH_PHRASES_H
#define SPEECH_PHRASES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* agentd/triggers/limits.py has the daemon's side of these. */
#define PHRASES_MAX_TABLE 65535
#define PHRASES_MAX_TRIGGERS 500
#define PHRASES_MAX_NAME 64
#define PHRASES_MAX_BIASED 1500
#define PHRASES_MAX_BIASED_BYTES 28000 /* each phrase counts two more than its length */
#define PHRASES_MAX_PHRASE 64
#define PHRASES_MAX_SENTENCE 200

/* A watched word's meaning is its family. */
enum { PHRASES_NEGATIONS, PHRASES_NUMBERS, PHRASES_FAMILIES = 32 };

enum { PHRASES_NO_MEANING = -1 };

/* A checked table. All zeros is the table with no phrases. */
typedef struct {
    const uint8_t *triggers;
    const char *biased;
    const uint8_t *graph_end;
    uint16_t trigger_count, biased_count, graph_size;
    uint16_t keywords, commands, watched; /* states of the graph, or 0 */
    uint8_t most_sensitive;               /* the highest sensitivity of any trigger */
} phrases_t;

typedef struct {
    const char *name;
    uint16_t index;
    uint16_t woken; /* the commands that may follow this keyword, or 0 for the usual ones */
    uint32_t cooldown_ms;
    uint8_t sensitivity; /* 0 to 100 */
    bool capture;
} phrases_trigger_t;

/* A place in the graph, and the sum of the edges that led there. State 0 is nowhere. */
typedef struct {
    uint16_t state, meaning;
} phrases_place_t;

typedef struct {
    const char *folded;
    const char *typed; /* empty if it is the same as `folded` */
    bool listed;       /* in the vocabulary, and not only a trigger's word */
} phrases_biased_t;

/* Returns NULL, or what is wrong. The graph's own bytes are checked as they are walked. */
const char *phrases_open(phrases_t *phrases, const uint8_t *table, size_t size);

/* Finds the trigger that a meaning belongs to. A decoy has none. */
bool phrases_trigger(const phrases_t *phrases, uint16_t meaning, phrases_trigger_t *trigger);

/* Reads the biased phrase at `at`, which starts as `phrases->biased`, and returns the next. */
const char *phrases_biased(const char *at, phrases_biased_t *phrase);

/* Gives a place's edges one by one, in the order of their letters, and returns false after the last.
 * Letter 0 ends a sentence, and `next->meaning` is then the sentence's meaning. */
bool phrases_edge(const phrases_t *phrases, phrases_place_t place, unsigned index, uint8_t *letter,
                  phrases_place_t *next);

/* Moves along the edge with this letter if there is one, and otherwise leaves the place alone. */
bool phrases_step(const phrases_t *phrases, phrases_place_t *place, uint8_t letter);

/* The meaning of a text among the sentences that start at this state, or PHRASES_NO_MEANING. */
int phrases_meaning(const phrases_t *phrases, uint16_t state, const char *text, size_t length);

#endif
