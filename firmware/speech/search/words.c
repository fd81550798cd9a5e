#include "words.h"

#include "text.h"

static size_t word_length(const char *words) {
    size_t length = 0;
    while (words[length] && words[length] != ' ')
        length++;
    return length;
}

const char *words_next(const char *words) {
    words += word_length(words);
    return words + (*words == ' ');
}

static bool same_word(const char *a, const char *b) {
    size_t length = word_length(a);
    return length == word_length(b) && text_equal(a, b, length);
}

bool words_extend(const char *words, const char *fewer) {
    bool more = false;
    for (; *words; words = words_next(words)) {
        if (same_word(words, fewer)) {
            fewer = words_next(fewer);
        } else {
            more = true;
        }
    }
    return more && !*fewer;
}

float words_likeness(const char *words, const char *sentence) {
    uint8_t common[PHRASES_MAX_SENTENCE + 1] = {0}; /* with the sentence's first so many bytes */
    size_t length = text_length(sentence), letters = 0;
    for (size_t i = 0; i < length; i++)
        letters += sentence[i] != ' ';
    for (; *words; words++) {
        if (*words == ' ')
            continue;
        letters++;
        uint8_t diagonal = 0;
        for (size_t i = 0; i < length; i++) {
            uint8_t above = common[i + 1], skipped = above > common[i] ? above : common[i];
            common[i + 1] = *words == sentence[i] ? (uint8_t)(diagonal + 1) : skipped;
            diagonal = above;
        }
    }
    return letters ? 2.0f * common[length] / (float)letters : 0;
}

uint32_t words_family(const phrases_t *phrases, const char *word) {
    if (*word >= '0' && *word <= '9')
        return 1u << PHRASES_NUMBERS;
    int family = phrases_meaning(phrases, phrases->watched, word, word_length(word));
    return family == PHRASES_NO_MEANING ? 0 : 1u << family % PHRASES_FAMILIES;
}

uint32_t words_families_added(const phrases_t *phrases, const char *words, const char *other) {
    uint32_t families = 0;
    for (; *words; words = words_next(words)) {
        const char *same = other;
        while (*same && !same_word(words, same))
            same = words_next(same);
        if (!*same)
            families |= words_family(phrases, words);
    }
    return families;
}
