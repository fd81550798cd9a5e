/* Decides what fires: thresholds, rivals, cool-downs, and what follows a wake keyword. */
#ifndef SPEECH_SEARCH_TRIGGERS_H
#define SPEECH_SEARCH_TRIGGERS_H

#include "transcript.h"

/* How long after a keyword's utterance the next may begin and still follow it. */
#define TRIGGERS_FOLLOW_MS 5000

/* The utterance under way, as its owner knows it. */
typedef struct {
    /* The stream time of a row. */
    uint64_t (*time)(void *context, uint32_t row);
    /* Sends an event, after filling in the utterance. */
    void (*report)(void *context, recogniser_event_t *event);
    void *context;
} triggers_owner_t;

typedef struct {
    const matcher_t *matcher;
    triggers_owner_t owner;
    uint64_t quiet_until[PHRASES_MAX_TRIGGERS];
    bool had_keyword;       /* in this utterance */
    bool commanded;         /* this utterance was a command */
    uint64_t talking_until; /* a lone word that starts before this goes on with the last sentence */
    uint64_t negated_until; /* the last utterance ended in a negation, and the sentence may go on */
    uint16_t commands;      /* where this utterance's commands start */
    /* The last keyword that fired, until something has followed it. */
    bool awake;
    phrases_trigger_t wake;
    uint32_t wake_row; /* words from this row on follow it */
    bool woke_now;     /* it was in this utterance */
    uint64_t awake_until;
} triggers_t;

/* Also for new phrases. */
void triggers_init(triggers_t *triggers, const matcher_t *matcher, triggers_owner_t owner);

/* Starts an utterance, and sets `commands`. One that carries on a `cut` one, or follows a lone
 * "don't", cannot be a command. */
void triggers_begin(triggers_t *triggers, uint64_t time, bool cut);

/* Fires the keywords that end before `settled_row`. */
void triggers_keywords(triggers_t *triggers, reading_spots_t *spots, uint32_t settled_row);

/* At the end of an utterance, in this order. `heard` is its free reading, which only the last
 * takes as empty if it is probably noise. */
void triggers_missed_keywords(triggers_t *triggers, const reading_spots_t *spots);
void triggers_command(triggers_t *triggers, const reading_command_t *command, const reading_spots_t *spots,
                      const transcript_t *heard, uint64_t start, uint64_t end);
void triggers_negation(triggers_t *triggers, const transcript_t *heard, uint64_t end);
void triggers_end(triggers_t *triggers, const transcript_t *heard, uint64_t end);

#endif
