/* Compares folded texts, which have one space between their words. */
#ifndef SPEECH_SEARCH_WORDS_H
#define SPEECH_SEARCH_WORDS_H

#include "phrases.h"

/* The text after the first word. */
const char *words_next(const char *words);

/* Whether `words` are those of `fewer` in their order, with others among them. */
bool words_extend(const char *words, const char *fewer);

/* The share of their letters that two texts have in common, in the same order. The second has at most
 * PHRASES_MAX_SENTENCE bytes. */
float words_likeness(const char *words, const char *sentence);

/* The bit of a watched word's family, or 0. */
uint32_t words_family(const phrases_t *phrases, const char *word);

/* The families of the watched words that `words` have and `other` lacks. */
uint32_t words_families_added(const phrases_t *phrases, const char *words, const char *other);

#endif
