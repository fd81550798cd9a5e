#include "recogniser.h"

#include "gate.h"
#include "network.h"
#include "search/beam.h"
#include "search/text.h"
#include "search/triggers.h"
#include "search/tuning.h"

enum {
    MAX_UTTERANCE_MS = 16000, /* the bundled packs were trained on no more, and the tokens must fit */
    /* Reading at a pause is wasted if speech goes on, so only an utterance this short gets it for the
     * sake of a keyword. */
    SHORT_UTTERANCE = 2 * GATE_SAMPLE_RATE,
    LAST_TOKEN_SAMPLES = GATE_SAMPLE_RATE * 2 / 5,
    ALIGNMENT = 64,
};

struct recogniser {
    recogniser_config_t config;
    pack_t pack;
    gate_t *gate;
    network_t *network;
    uint32_t sram_used, psram_used;
    bool partials;
    uint64_t tokens;

    uint32_t utterance;
    bool open;        /* an utterance is under way */
    bool read_to_end; /* the network and the search have finished it, perhaps only at a pause */
    bool had_partial;
    uint32_t samples;
    uint64_t start;

    matcher_t matcher;
    beam_t beam;
    triggers_t triggers;
    reading_t reading;
    reading_command_t command;
    transcript_t transcript;
    char partial[RECOGNISER_MAX_TEXT + 1];
    recogniser_word_t words[RECOGNISER_MAX_WORDS];
    int16_t history[GATE_HISTORY_SAMPLES];
};

typedef struct {
    uint8_t *next;
    size_t left;
} arena_t;

static size_t aligned(size_t size) {
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static size_t sram_needed(const pack_t *pack) {
    return aligned(gate_size()) + pack->fast_size;
}

static size_t psram_needed(const pack_t *pack) {
    return aligned(sizeof(recogniser_t)) + aligned(pack->token_count * sizeof(lexicon_entry_t)) +
           pack->slow_size;
}

bool recogniser_fits(const pack_t *pack, size_t sram_size, size_t psram_size) {
    return sram_needed(pack) <= sram_size && psram_needed(pack) <= psram_size;
}

static void *take(arena_t *arena, size_t size) {
    size = aligned(size);
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

static uint64_t time_of_sample(const recogniser_t *recogniser, uint32_t sample) {
    if (sample >= recogniser->samples)
        sample = recogniser->samples ? recogniser->samples - 1 : 0;
    return gate_stream_time(recogniser->gate, sample);
}

static uint64_t time_of_row(void *context, uint32_t row) {
    const recogniser_t *recogniser = context;
    return time_of_sample(recogniser, row * recogniser->beam.shape.row_samples);
}

static void report(void *context, recogniser_event_t *event) {
    const recogniser_t *recogniser = context;
    event->utterance = recogniser->utterance;
    if (!event->name)
        event->name = "";
    recogniser->config.listener(recogniser->config.context, event);
}

static void use_phrases(recogniser_t *recogniser, const phrases_t *phrases) {
    matcher_set_phrases(&recogniser->matcher, phrases);
    /* Most vocabularies need little of the automaton's room, and weights are read faster from there. */
    bias_t *bias = &recogniser->matcher.bias;
    network_lend(recogniser->network, bias->nodes + bias->count,
                 sizeof bias->nodes - bias->count * sizeof *bias->nodes);
    triggers_owner_t owner = {time_of_row, report, recogniser};
    triggers_init(&recogniser->triggers, &recogniser->matcher, owner);
}

static const char *set_up(recogniser_t **made, const recogniser_config_t *config) {
    static const char no_room[] = "it needs more memory than the board has";
    pack_t pack;
    pack_error_t error = pack_open(&pack, config->pack, config->pack_size);
    if (error != PACK_OK)
        return pack_error_text(error);
    if (!recogniser_fits(&pack, config->sram_size, config->psram_size))
        return no_room;

    arena_t sram = {config->sram, config->sram_size}, psram = {config->psram, config->psram_size};
    recogniser_t *recogniser = take(&psram, sizeof *recogniser);
    lexicon_entry_t *entries = take(&psram, pack.token_count * sizeof *entries);
    void *gate = take(&sram, gate_size());

    recogniser->config = *config;
    recogniser->pack = pack;
    gate_config_t gate_config = {
        .detector = pack.detector.bytes,
        .detector_size = pack.detector.size,
        .max_utterance_ms = MAX_UTTERANCE_MS,
        .always_open = config->gate_open,
    };
    recogniser->gate = gate_init(gate, recogniser->history, &gate_config);
    if (!recogniser->gate)
        return "its speech detector is damaged or needs other firmware";
    recogniser->network = network_init(&pack, sram.next, sram.left, psram.next, psram.left);
    if (!recogniser->network)
        return no_room;
    recogniser->sram_used = (uint32_t)sram_needed(&pack);
    recogniser->psram_used = (uint32_t)psram_needed(&pack);
    recogniser->partials = true;
    recogniser->open = false;
    recogniser->tokens = recogniser->utterance = 0;

    lexicon_init(&recogniser->matcher.lexicon, &recogniser->pack, entries);
    use_phrases(recogniser, &(phrases_t){0});
    beam_init(&recogniser->beam, recogniser->network, &recogniser->matcher);
    *made = recogniser;
    return NULL;
}

recogniser_t *recogniser_init(const recogniser_config_t *config, const char **problem) {
    recogniser_t *recogniser = NULL;
    const char *found = set_up(&recogniser, config);
    if (problem)
        *problem = found;
    return recogniser;
}

const char *recogniser_check_phrases(const uint8_t *table, size_t size) {
    phrases_t phrases;
    return phrases_open(&phrases, table, size);
}

const char *recogniser_set_phrases(recogniser_t *recogniser, const uint8_t *table, size_t size) {
    phrases_t phrases;
    const char *problem = phrases_open(&phrases, table, size);
    if (problem)
        return problem;
    beam_forget_phrases(&recogniser->beam);
    use_phrases(recogniser, &phrases);
    return NULL;
}

void recogniser_set_partials(recogniser_t *recogniser, bool wanted) {
    recogniser->partials = wanted;
}

void recogniser_set_behind(recogniser_t *recogniser, bool behind) {
    recogniser->beam.narrow = behind;
}

static const transcript_t *transcribe(recogniser_t *recogniser) {
    beam_read(&recogniser->beam, &recogniser->reading);
    transcript_write(&recogniser->transcript, &recogniser->matcher, &recogniser->reading);
    return &recogniser->transcript;
}

static bool is_noise(const transcript_t *transcript) {
    return transcript->confidence <
           (transcript->word_count > 2 ? TUNE_LEAST_CONFIDENCE : TUNE_LEAST_SHORT_CONFIDENCE);
}

static void judge_keywords(recogniser_t *recogniser, uint32_t settled_row) {
    beam_compare_spots(&recogniser->beam);
    triggers_keywords(&recogniser->triggers, &recogniser->beam.spots, settled_row);
}

static void report_progress(recogniser_t *recogniser) {
    judge_keywords(recogniser, beam_settled_row(&recogniser->beam));
    if (!recogniser->partials || recogniser->beam.narrow)
        return;
    const transcript_t *transcript = transcribe(recogniser);
    if (is_noise(transcript))
        return;
    if (recogniser->had_partial &&
        text_equal(recogniser->partial, transcript->text, transcript->length + 1u)) {
        return;
    }
    __builtin_memcpy(recogniser->partial, transcript->text, transcript->length + 1u);
    recogniser->had_partial = true;
    recogniser_event_t event = {
        .kind = RECOGNISER_PARTIAL,
        .start = recogniser->start,
        .end = time_of_sample(recogniser, recogniser->samples),
        .score = transcript->confidence,
        .text = transcript->text,
    };
    report(recogniser, &event);
}

/* A word lasts until the next one starts, unless a pause comes between them. */
static void time_words(recogniser_t *recogniser, uint64_t speech_end) {
    const transcript_t *transcript = &recogniser->transcript;
    uint32_t row_samples = recogniser->beam.shape.row_samples;
    uint64_t earliest = recogniser->start;
    for (unsigned i = 0; i < transcript->word_count; i++) {
        const transcript_word_t *word = &transcript->words[i];
        uint32_t first = word->first_row > TUNE_WORD_LAG_ROWS ? word->first_row - TUNE_WORD_LAG_ROWS : 0;
        uint64_t start = time_of_sample(recogniser, first * row_samples);
        if (start < earliest)
            start = earliest;
        earliest = start + row_samples / 2;
        uint64_t end = time_of_row(recogniser, word->last_row) + LAST_TOKEN_SAMPLES;
        if (end > speech_end)
            end = speech_end;
        if (end < earliest)
            end = earliest;
        if (i && recogniser->words[i - 1].end > start)
            recogniser->words[i - 1].end = start;
        recogniser->words[i] = (recogniser_word_t){start, end, word->offset, word->length, word->confidence};
    }
}

static void begin(recogniser_t *recogniser, const gate_event_t *event) {
    recogniser->utterance++;
    recogniser->open = true;
    recogniser->read_to_end = recogniser->had_partial = false;
    recogniser->samples = 0;
    recogniser->start = event->time;
    network_begin(recogniser->network);
    triggers_begin(&recogniser->triggers, event->time, event->cut);
    beam_begin(&recogniser->beam, recogniser->triggers.commands);
}

static void hear(recogniser_t *recogniser, const int16_t *samples) {
    if (recogniser->read_to_end) {
        network_resume(recogniser->network);
        beam_resume(&recogniser->beam);
        recogniser->read_to_end = false;
    }
    recogniser->samples += GATE_FRAME_SAMPLES;
    for (size_t taken = 0; taken < GATE_FRAME_SAMPLES;) {
        taken += network_feed(recogniser->network, samples + taken, GATE_FRAME_SAMPLES - taken);
        if (!network_encode(recogniser->network))
            continue;
        beam_advance(&recogniser->beam);
        report_progress(recogniser);
    }
}

static void read_to_end(recogniser_t *recogniser) {
    if (recogniser->read_to_end)
        return;
    recogniser->read_to_end = true;
    network_finish(recogniser->network);
    beam_finish(&recogniser->beam);
}

/* Where someone may be waiting for a trigger, the wait for the end of speech is spent on reading. */
static void paused(recogniser_t *recogniser) {
    bool keyword = recogniser->matcher.phrases.keywords && recogniser->samples <= SHORT_UTTERANCE;
    if (recogniser->beam.narrow || !(keyword || beam_in_command(&recogniser->beam)))
        return;
    read_to_end(recogniser);
    report_progress(recogniser);
}

static void end(recogniser_t *recogniser, const gate_event_t *ended) {
    triggers_t *triggers = &recogniser->triggers;
    transcript_t *transcript = &recogniser->transcript;
    read_to_end(recogniser);
    recogniser->open = false;
    transcribe(recogniser);
    recogniser->tokens += recogniser->reading.count;
    time_words(recogniser, ended->time);
    unsigned count = transcript->word_count;
    recogniser_event_t event = {
        .kind = RECOGNISER_FINAL,
        .start = count ? recogniser->words[0].start : recogniser->start,
        .end = count ? recogniser->words[count - 1].end : recogniser->start,
        .text = transcript->text,
        .words = recogniser->words,
    };

    judge_keywords(recogniser, UINT32_MAX);
    triggers_missed_keywords(triggers, &recogniser->beam.spots);
    if (count && !ended->cut && beam_command(&recogniser->beam, &recogniser->command)) {
        triggers_command(triggers, &recogniser->command, &recogniser->beam.spots, transcript, event.start,
                         ended->time);
    }
    triggers_negation(triggers, transcript, ended->time);
    if (is_noise(transcript))
        transcript->text[0] = 0, transcript->word_count = 0;
    triggers_end(triggers, transcript, ended->time);

    event.score = transcript->confidence;
    event.word_count = transcript->word_count;
    if (event.word_count || recogniser->had_partial)
        report(recogniser, &event);
}

static void handle_events(recogniser_t *recogniser) {
    gate_event_t event;
    while (gate_next(recogniser->gate, &event)) {
        switch (event.kind) {
        case GATE_BEGAN:
            begin(recogniser, &event);
            break;
        case GATE_AUDIO:
            hear(recogniser, event.samples);
            break;
        case GATE_PAUSED:
            paused(recogniser);
            break;
        case GATE_RESUMED:
            break;
        case GATE_ENDED:
            end(recogniser, &event);
            break;
        }
    }
}

void recogniser_feed(recogniser_t *recogniser, const int16_t *samples, size_t count) {
    for (size_t taken = 0; taken < count;) {
        taken += gate_feed(recogniser->gate, samples + taken, count - taken);
        handle_events(recogniser);
    }
}

void recogniser_flush(recogniser_t *recogniser) {
    gate_flush(recogniser->gate);
    handle_events(recogniser);
}

void recogniser_skip(recogniser_t *recogniser, uint64_t samples) {
    gate_skip(recogniser->gate, samples);
    recogniser->open = recogniser->triggers.awake = false;
}

recogniser_status_t recogniser_status(const recogniser_t *recogniser) {
    gate_status_t gate = gate_status(recogniser->gate);
    return (recogniser_status_t){
        .heard = gate.heard,
        .passed = gate.passed,
        .passes = recogniser->beam.passes,
        .lanes = recogniser->beam.lanes,
        .tokens = recogniser->tokens,
        .sram_used = recogniser->sram_used,
        .psram_used = recogniser->psram_used,
        .noise_db = gate.noise_db,
        .in_utterance = recogniser->open,
    };
}
