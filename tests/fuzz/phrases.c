/* libFuzzer target: any phrase table that opens must be safe to match, spell and fire from.
 * The tokens are single bytes, so no pack is needed. */
#include <assert.h>
#include <string.h>

#include "search/text.h"
#include "search/triggers.h"

enum { TOKENS = 256, STEPS = 96 };

pack_span_t pack_token(const pack_t *pack, uint32_t token) {
    static uint8_t bytes[TOKENS];
    (void)pack;
    bytes[token] = (uint8_t)token;
    return (pack_span_t){&bytes[token], token > 1};
}

static uint64_t time_of_row(void *context, uint32_t row) {
    (void)context;
    return row * 768u;
}

static void report(void *context, recogniser_event_t *event) {
    (void)context;
    assert(strlen(event->name) <= RECOGNISER_MAX_NAME && strlen(event->text) <= RECOGNISER_MAX_TEXT);
    assert(text_repair(event->text, strlen(event->text), NULL));
}

static matcher_t matcher;
static triggers_t triggers;

/* Says what the table offers, with choices drawn from `seed`. */
static void speak(uint32_t seed) {
    static reading_command_t command;
    static transcript_t transcript;
    reading_t *reading = &command.reading;
    reading_spots_t spots = {.count = 0};
    triggers_begin(&triggers, 0, false);
    match_t match = match_start(triggers.commands);
    for (reading->count = 0; reading->count < STEPS && !match.complete;) {
        uint16_t tokens[32] = {' '};
        lexicon_list_t list = {tokens, 1, 32};
        match_offer(&matcher, &match, true, &list);
        match_guess(&matcher, &match, reading->count == 0, &list);
        seed = seed * 1664525u + 1013904223u;
        match_token_t token = {.token = tokens[(seed >> 16) % list.count], .row = reading->count};
        match_track_t found;
        if (match_token(&matcher, &match, token, &found)) {
            reading_spot_t spot = {.meaning = found.place.meaning, .first_row = found.first_row};
            transcript_fold(&matcher, reading, spot.text, found.letters + 1u);
            reading_add_spot(&spots, &spot);
        }
        reading->tokens[reading->count++] = (reading_token_t){token.token, token.row, 0};
    }
    command.meaning = match.meaning;
    command.lead = (float)(seed >> 30);
    transcript_write(&transcript, &matcher, reading);
    triggers_keywords(&triggers, &spots, UINT32_MAX);
    triggers_missed_keywords(&triggers, &spots);
    triggers_command(&triggers, &command, &spots, &transcript, 0, 0);
    triggers_negation(&triggers, &transcript, 0);
    triggers_end(&triggers, &transcript, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const pack_t pack = {.token_count = TOKENS};
    static lexicon_entry_t entries[TOKENS];
    if (!matcher.lexicon.pack)
        lexicon_init(&matcher.lexicon, &pack, entries);
    phrases_t phrases;
    if (phrases_open(&phrases, data, size))
        return 0;
    matcher_set_phrases(&matcher, &phrases);
    triggers_init(&triggers, &matcher, (triggers_owner_t){time_of_row, report, NULL});
    for (uint32_t seed = 0; seed < 3; seed++)
        speak(seed + (uint32_t)size);
    return 0;
}
