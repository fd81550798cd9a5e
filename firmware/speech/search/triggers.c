#include "triggers.h"

#include "gate.h"
#include "text.h"
#include "tuning.h"
#include "words.h"

enum {
    SAMPLES_PER_MS = GATE_SAMPLE_RATE / 1000,
    LAST_TOKEN_ROWS = 6,
    OWN_ROWS = 2,
    HESITATION_MS = 2000,
    BREATH_MS = 1200
};

typedef struct {
    phrases_trigger_t trigger;
    recogniser_event_t event;
    float surplus; /* of the score over the trigger's threshold */
} verdict_t;

void triggers_init(triggers_t *triggers, const matcher_t *matcher, triggers_owner_t owner) {
    __builtin_memset(triggers, 0, sizeof *triggers);
    triggers->matcher = matcher;
    triggers->owner = owner;
}

void triggers_begin(triggers_t *triggers, uint64_t time, bool cut) {
    triggers->awake &= time <= triggers->awake_until;
    triggers->woke_now = triggers->commanded = triggers->had_keyword = false;
    triggers->wake_row = 0;
    bool woken = triggers->awake && triggers->wake.woken;
    triggers->commands = woken ? triggers->wake.woken : triggers->matcher->phrases.commands;
    if (cut || time < triggers->negated_until)
        triggers->commands = 0;
}

/* Returns false for a decoy. */
static bool judge(const triggers_t *triggers, uint16_t meaning, const char *text, float cost, float allowance,
                  verdict_t *verdict) {
    if (!phrases_trigger(&triggers->matcher->phrases, meaning, &verdict->trigger))
        return false;
    float score = 1 - cost / (2 * allowance);
    verdict->surplus = score - (1 - (float)verdict->trigger.sensitivity / 100);
    verdict->event = (recogniser_event_t){.text = text, .name = verdict->trigger.name, .score = score};
    return score > 0 && text_repair(text, text_length(text), NULL);
}

static void report(const triggers_t *triggers, verdict_t *verdict, recogniser_event_kind_t kind) {
    verdict->event.kind = kind;
    triggers->owner.report(triggers->owner.context, &verdict->event);
}

/* Returns false during the trigger's cool-down. */
static bool fire(triggers_t *triggers, verdict_t *verdict) {
    uint64_t *quiet_until = &triggers->quiet_until[verdict->trigger.index];
    if (verdict->event.end < *quiet_until)
        return false;
    uint32_t cooldown = verdict->trigger.cooldown_ms;
    *quiet_until = cooldown ? verdict->event.end + (uint64_t)cooldown * SAMPLES_PER_MS : 0;
    report(triggers, verdict, RECOGNISER_TRIGGER);
    return true;
}

static void report_miss(const triggers_t *triggers, verdict_t *verdict) {
    if (verdict->surplus >= 0) {
        report(triggers, verdict, RECOGNISER_UNCLEAR);
    } else if (verdict->surplus >= -TUNE_NEAR_MISS) {
        report(triggers, verdict, RECOGNISER_NEAR_MISS);
    }
}

/* A phrase that was misheard keeps most of its letters. Babble that no reading fits does not. */
static float share_allowed(float likeness, float least) {
    float share = (likeness - TUNE_UNLIKE) / (TUNE_ALIKE - TUNE_UNLIKE);
    return share < least ? least : share < 1 ? share : 1;
}

static float allowance_of(const reading_spot_t *spot) {
    float least = spot->leading ? TUNE_KEYWORD_LEADING_DOUBT : 0;
    return match_keyword_allowance((unsigned)text_length(spot->text),
                                   spot->doubt > least ? spot->doubt : least);
}

static bool judge_spot(const triggers_t *triggers, const reading_spot_t *spot, verdict_t *verdict) {
    float allowance = allowance_of(spot) * share_allowed(spot->likeness, TUNE_KEYWORD_LEAST_SHARE);
    if (spot->fired || !judge(triggers, spot->meaning, spot->text, spot->cost, allowance, verdict))
        return false;
    verdict->event.start = triggers->owner.time(triggers->owner.context, spot->first_row);
    verdict->event.end = triggers->owner.time(triggers->owner.context, spot->last_row + LAST_TOKEN_ROWS);
    return true;
}

/* By how much a keyword leads the others that were heard in the same audio. */
static float lead_of(const reading_spots_t *spots, const reading_spot_t *spot) {
    float lead = TUNE_KEYWORD_MARGIN;
    for (const reading_spot_t *other = spots->spots; other < spots->spots + spots->count; other++) {
        if (other->meaning == spot->meaning || !reading_spots_overlap(spot, other))
            continue;
        if (words_extend(spot->text, other->text) || words_extend(other->text, spot->text))
            continue;
        if (other->cost - spot->cost < lead)
            lead = other->cost - spot->cost;
    }
    return lead;
}

void triggers_keywords(triggers_t *triggers, reading_spots_t *spots, uint32_t settled_row) {
    for (reading_spot_t *spot = spots->spots; spot < spots->spots + spots->count; spot++) {
        verdict_t verdict;
        if (spot->last_row >= settled_row || !judge_spot(triggers, spot, &verdict))
            continue;
        if (verdict.surplus < 0 || lead_of(spots, spot) < TUNE_KEYWORD_MARGIN)
            continue;
        spot->fired = triggers->had_keyword = true;
        if (!fire(triggers, &verdict) || !(verdict.trigger.capture || verdict.trigger.woken))
            continue;
        if (triggers->awake && triggers->wake.capture && !spot->leading) /* it is part of the capture */
            continue;
        triggers->awake = triggers->woke_now = true;
        triggers->wake = verdict.trigger;
        triggers->wake_row = spot->last_row + OWN_ROWS;
        triggers->awake_until = 0;
    }
}

void triggers_missed_keywords(triggers_t *triggers, const reading_spots_t *spots) {
    for (const reading_spot_t *spot = spots->spots; spot < spots->spots + spots->count; spot++) {
        verdict_t verdict;
        if (judge_spot(triggers, spot, &verdict) && lead_of(spots, spot) >= 0)
            report_miss(triggers, &verdict);
    }
}

static bool was_heard(const reading_spots_t *spots, int keyword) {
    for (const reading_spot_t *spot = spots->spots; spot < spots->spots + spots->count; spot++) {
        if (spot->fired && spot->meaning == keyword)
            return true;
    }
    return false;
}

/* A command that needs a keyword is also listed with the keyword in front. A well-read command must not make
 * up for a keyword that was not said. */
static bool lacks_keyword(const triggers_t *triggers, const reading_spots_t *spots, const char *sentence,
                          uint16_t meaning) {
    const phrases_t *phrases = &triggers->matcher->phrases;
    bool needed = false;
    for (const char *rest = words_next(sentence); *rest; rest = words_next(rest)) {
        int keyword = phrases_meaning(phrases, phrases->keywords, sentence, (size_t)(rest - sentence) - 1);
        size_t length = text_length(rest);
        phrases_trigger_t wake;
        if (keyword == PHRASES_NO_MEANING || !phrases_trigger(phrases, (uint16_t)keyword, &wake) ||
            phrases_meaning(phrases, wake.woken, rest, length) != meaning)
            continue;
        if (was_heard(spots, keyword) ||
            phrases_meaning(phrases, triggers->commands, rest, length) == meaning)
            return false;
        needed = true;
    }
    return needed;
}

/* A keyword that is too unlike the reading to fire still speaks against a command. */
static bool has_other_keyword(const reading_spots_t *spots, const char *sentence) {
    for (const reading_spot_t *spot = spots->spots; spot < spots->spots + spots->count; spot++) {
        bool likely = spot->meaning != MATCH_LONGER_WORD && spot->cost <= allowance_of(spot) &&
                      lead_of(spots, spot) >= TUNE_KEYWORD_MARGIN;
        if ((spot->fired || likely) && !words_extend(sentence, spot->text))
            return true;
    }
    return false;
}

void triggers_command(triggers_t *triggers, const reading_command_t *command, const reading_spots_t *spots,
                      const transcript_t *heard, uint64_t start, uint64_t end) {
    const matcher_t *matcher = triggers->matcher;
    char words[2 * PHRASES_MAX_SENTENCE], sentence[PHRASES_MAX_SENTENCE + 1];
    transcript_fold(matcher, &command->reading, words, sizeof words);
    match_spell(matcher, triggers->commands, words, sentence, sizeof sentence);
    if (!*words_next(sentence) && (command->like_noise || start < triggers->talking_until))
        return;
    if (lacks_keyword(triggers, spots, sentence, command->meaning))
        return;
    text_fold_words(heard->text, heard->length, words, sizeof words);
    uint32_t favoured = words_families_added(&matcher->phrases, words, sentence);
    transcript_fold(matcher, &command->likeliest, words, sizeof words);
    uint32_t added = words_families_added(&matcher->phrases, words, sentence);
    if ((favoured | added) & 1u << PHRASES_NEGATIONS)
        return;

    /* A reading that makes no sense was probably misheard. One that is the command with another room or
     * number in it, or with more words, was probably said. */
    uint32_t numbers = words_families_added(&matcher->phrases, sentence, "") & 1u << PHRASES_NUMBERS;
    bool swapped = added & (numbers | words_families_added(&matcher->phrases, sentence, words));
    bool other = words_extend(words, sentence) || swapped;
    /* So was one with a keyword that the command lacks. */
    other |= has_other_keyword(spots, sentence);
    float cost = command->gap * (other ? TUNE_OTHER_SENTENCE_FACTOR : 1);
    float allowance = match_command_allowance((unsigned)text_length(sentence), command->doubt);
    allowance *= share_allowed(words_likeness(words, sentence), TUNE_COMMAND_LEAST_SHARE);
    verdict_t verdict;
    if (!judge(triggers, command->meaning, sentence, cost, allowance, &verdict))
        return;
    verdict.event.start = start;
    verdict.event.end = end;
    if (verdict.surplus >= 0 && command->lead >= TUNE_COMMAND_MARGIN && !swapped) {
        fire(triggers, &verdict);
        triggers->commanded = true;
        triggers->awake = false; /* or a capture would have an assistant act on it again */
    } else {
        report_miss(triggers, &verdict);
    }
}

static bool ends_in_negation(const phrases_t *phrases, const transcript_t *heard) {
    if (!heard->word_count)
        return false;
    const transcript_word_t *last = &heard->words[heard->word_count - 1];
    char word[PHRASES_MAX_PHRASE];
    text_fold_words(heard->text + last->offset, last->length, word, sizeof word);
    return words_family(phrases, word) == 1u << PHRASES_NEGATIONS;
}

void triggers_negation(triggers_t *triggers, const transcript_t *heard, uint64_t end) {
    if (ends_in_negation(&triggers->matcher->phrases, heard))
        triggers->negated_until = end + HESITATION_MS * SAMPLES_PER_MS;
}

void triggers_end(triggers_t *triggers, const transcript_t *heard, uint64_t end) {
    bool talk = heard->word_count > 1 && !triggers->commanded && !triggers->had_keyword;
    triggers->talking_until = talk ? end + BREATH_MS * SAMPLES_PER_MS : 0;
    if (!triggers->awake)
        return;
    if (triggers->woke_now)
        triggers->awake_until = end + TRIGGERS_FOLLOW_MS * SAMPLES_PER_MS;
    const transcript_word_t *word = heard->words, *last = word + heard->word_count;
    while (word < last && (word->first_row < triggers->wake_row || !word->tokens))
        word++;
    if (word == last)
        return;
    triggers->awake = false;
    if (!triggers->wake.capture)
        return;
    recogniser_event_t event = {
        .kind = RECOGNISER_CAPTURE,
        .start = triggers->owner.time(triggers->owner.context, word->first_row),
        .end = end,
        .score = heard->confidence,
        .text = heard->text + word->offset,
        .name = triggers->wake.name,
    };
    triggers->owner.report(triggers->owner.context, &event);
}
