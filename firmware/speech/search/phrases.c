#include "phrases.h"

#include "text.h"

enum { VERSION = 1, HEADER_SIZE = 18, TRIGGER_SIZE = 8, EDGE_SIZE = 5 };
enum { BRANCH = 1, JUMP = 2 };
enum { CAPTURE = 2 };

static uint16_t read16(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

/* Steps over a sound text of at most `limit` bytes and its zero. Returns NULL if there is none. */
static const uint8_t *skip_text(const uint8_t *at, const uint8_t *end, size_t limit) {
    size_t length = 0;
    while (at + length < end && at[length])
        length++;
    if (at + length == end || length > limit || !text_repair((const char *)at, length, NULL))
        return NULL;
    return at + length + 1;
}

/* Whether `a` sorts before `b`, when each has a space after it. */
static bool precedes(const uint8_t *a, const uint8_t *b) {
    while (*a && *a == *b)
        a++, b++;
    return *a < *b;
}

static const uint8_t *skip_biased(const uint8_t *at, const uint8_t *end, unsigned count) {
    const uint8_t *previous = (const uint8_t *)"";
    size_t letters = 0;
    for (unsigned i = 0; i < count; i++) {
        const uint8_t *typed = skip_text(at, end, PHRASES_MAX_PHRASE);
        if (!typed || !precedes(previous, at))
            return NULL;
        letters += (size_t)(typed - at) + 1;
        previous = at;
        at = skip_text(typed, end, PHRASES_MAX_PHRASE);
        if (!at || letters > PHRASES_MAX_BIASED_BYTES)
            return NULL;
    }
    return at;
}

const char *phrases_open(phrases_t *phrases, const uint8_t *table, size_t size) {
    static const char damaged[] = "the phrase table is damaged";
    *phrases = (phrases_t){0};
    if (size == 0)
        return NULL;
    if (size > PHRASES_MAX_TABLE)
        return "the phrase table is larger than 65,535 bytes";
    if (size < HEADER_SIZE || !text_equal(table, "AGPH", 4))
        return damaged;
    if (read16(table + 4) != VERSION)
        return "the phrase table's version needs other firmware";

    phrases_t read = {
        .triggers = table + HEADER_SIZE,
        .graph_end = table + size,
        .trigger_count = read16(table + 6),
        .biased_count = read16(table + 8),
        .graph_size = read16(table + 10),
        .keywords = read16(table + 12),
        .commands = read16(table + 14),
        .watched = read16(table + 16),
    };
    if (read.trigger_count > PHRASES_MAX_TRIGGERS)
        return "the phrase table has more than 500 triggers";
    if (read.biased_count > PHRASES_MAX_BIASED)
        return "the phrase table favours more than 1,500 phrases";
    if (read.graph_size > size - HEADER_SIZE)
        return damaged;

    const uint8_t *at = read.triggers, *end = read.graph_end - read.graph_size;
    for (unsigned i = 0; i < read.trigger_count; i++) {
        if (end - at <= TRIGGER_SIZE || at[1] > 100)
            return damaged;
        if (at[1] > read.most_sensitive)
            read.most_sensitive = at[1];
        at = skip_text(at + TRIGGER_SIZE, end, PHRASES_MAX_NAME);
        if (!at)
            return damaged;
    }
    read.biased = (const char *)at;
    if (skip_biased(at, end, read.biased_count) != end)
        return damaged;
    *phrases = read;
    return NULL;
}

bool phrases_trigger(const phrases_t *phrases, uint16_t meaning, phrases_trigger_t *trigger) {
    const uint8_t *at = phrases->triggers;
    uint32_t meanings = 0;
    for (uint16_t index = 0; index < phrases->trigger_count; index++) {
        const char *name = (const char *)at + TRIGGER_SIZE;
        meanings += read16(at + 4);
        if (meaning < meanings) {
            *trigger = (phrases_trigger_t){
                .name = name,
                .index = index,
                .woken = read16(at + 6),
                .cooldown_ms = 100u * read16(at + 2),
                .sensitivity = at[1],
                .capture = at[0] & CAPTURE,
            };
            return true;
        }
        at += TRIGGER_SIZE + text_length(name) + 1;
    }
    return false;
}

const char *phrases_biased(const char *at, phrases_biased_t *phrase) {
    phrase->folded = at;
    phrase->typed = at + text_length(at) + 1;
    const char *next = phrase->typed + text_length(phrase->typed) + 1;
    phrase->listed = *phrase->typed != ' ';
    if (!phrase->listed)
        phrase->typed = "";
    return next;
}

bool phrases_edge(const phrases_t *phrases, phrases_place_t place, unsigned index, uint8_t *letter,
                  phrases_place_t *next) {
    /* A state is also the number of bytes from its code to the end of the table. */
    unsigned state = place.state;
    if (state == 0 || state > phrases->graph_size)
        return false;
    const uint8_t *code = phrases->graph_end - state;
    if (code[0] == JUMP) {
        unsigned target = state >= 3 ? read16(code + 1) : 0;
        if (target == 0 || target >= state)
            return false;
        state = target;
        code = phrases->graph_end - state;
    }
    if (code[0] != BRANCH) {
        *letter = code[0];
        *next = (phrases_place_t){(uint16_t)(state - 1), place.meaning};
        return index == 0 && code[0] >= ' ';
    }
    if (state < 2 || index >= code[1] || 2 + EDGE_SIZE * (index + 1) > state)
        return false;
    const uint8_t *edge = code + 2 + EDGE_SIZE * index;
    *letter = edge[0];
    *next = (phrases_place_t){read16(edge + 1), (uint16_t)(place.meaning + read16(edge + 3))};
    return next->state < state;
}

bool phrases_step(const phrases_t *phrases, phrases_place_t *place, uint8_t letter) {
    uint8_t label;
    phrases_place_t next;
    for (unsigned i = 0; phrases_edge(phrases, *place, i, &label, &next) && label <= letter; i++) {
        if (label == letter) {
            *place = next;
            return true;
        }
    }
    return false;
}

int phrases_meaning(const phrases_t *phrases, uint16_t state, const char *text, size_t length) {
    phrases_place_t place = {state, 0};
    size_t at = 0;
    while (at < length && phrases_step(phrases, &place, (uint8_t)text[at]))
        at++;
    return at == length && phrases_step(phrases, &place, 0) ? place.meaning : PHRASES_NO_MEANING;
}
