/* The search's constants. Scores are in nats, and a row is 48 ms in the bundled packs.
 * docs/triggers.md says what they were set on. */
#ifndef SPEECH_SEARCH_TUNING_H
#define SPEECH_SEARCH_TUNING_H

/* Free hypotheses: how many at most, and how far behind the best. */
#define TUNE_WIDTH 4
#define TUNE_BEAM 1.8f
#define TUNE_CTC_BEAM 6.0f /* there a hypothesis costs the network nothing */
/* Of two that have read the same this many letters, at most 12, from the same audio, one is enough. */
#define TUNE_MERGE_LETTERS 12
#define TUNE_MERGE_ROWS 2

/* While speech goes on, no pass starts this near the last row, and no token is taken this near it. */
#define TUNE_START_ROWS 16
#define TUNE_EDGE_ROWS 10
/* Both grow by this much once the text cannot be a command: it is read better, and nobody is waiting. */
#define TUNE_PATIENT_ROWS 8
/* How far the anchor of a guessed token may lag, and lead. */
#define TUNE_STALE_ROWS 16
#define TUNE_HASTY_ROWS 6
/* Guesses at a command: in a pass of at most this many lanes, and not this near the last row. */
#define TUNE_GUESS_LANES 4
#define TUNE_GUESS_ROWS 14
/* No word fits after a sentence's last mark that is this near the last row. */
#define TUNE_LAST_MARK_ROWS 8

/* Ending the text costs this much for each row that it leaves unread, beyond the free ones. */
#define TUNE_UNREAD_COST 0.1f
#define TUNE_UNREAD_FREE_ROWS 20

/* A hypothesis is looping if this many tokens move it on by no more than this many rows. */
#define TUNE_LOOP_TOKENS 10
#define TUNE_LOOP_ROWS 3
#define TUNE_REREAD_COST 4.0f

/* The bonus for each letter of a favoured phrase, after the first few and up to a limit. */
#define TUNE_BIAS_LETTER 1.1f
#define TUNE_BIAS_TRIGGER_LETTER 0.3f /* most are everyday words: "timer" must not take over "time" */
#define TUNE_BIAS_FREE_LETTERS 1
#define TUNE_BIAS_MAX_LETTERS 6
/* Further hypotheses that a bonus may keep before it is sure: how many, and how far behind the best. */
#define TUNE_BIAS_WIDTH 4
#define TUNE_BIAS_BEAM 1.0f

/* The cost at which a keyword scores 0.5 inside a sentence, where every word is a chance to err. */
#define TUNE_KEYWORD_COST 0.3f
#define TUNE_KEYWORD_LETTER_COST 0.15f
#define TUNE_KEYWORD_MAX_LETTERS 14
/* More for a keyword that is all that was said, in full once the free reading is this unlikely. */
#define TUNE_KEYWORD_LEEWAY 7.0f
#define TUNE_KEYWORD_FULL_DOUBT 4.0f
#define TUNE_KEYWORD_ALONE_ROWS 24
/* One that starts an utterance is given at least this doubt. */
#define TUNE_KEYWORD_LEADING_DOUBT 1.0f
/* A model thinks little of every piece of a rare word, so each but the first is forgiven up to this
 * much, unless the model is sure of another. */
#define TUNE_KEYWORD_PIECE 1.5f
/* A longer word that starts with a keyword, as a rival, has this handicap. */
#define TUNE_LONGER_WORD_COST 2.0f
/* How much of the likeliest token's own doubt is charged to a keyword. */
#define TUNE_KEYWORD_DOUBT 0.3f
/* Inside a sentence no piece is forgiven, and each is charged this much more of that doubt. */
#define TUNE_KEYWORD_INSIDE_DOUBT 1.0f
/* Hypotheses that are kept for a keyword's sake. */
#define TUNE_KEYWORD_WIDTH 3

/* The gap to the free reading at which a command scores 0.5. */
#define TUNE_COMMAND_COST 0.5f
#define TUNE_COMMAND_LETTER_COST 0.35f
#define TUNE_COMMAND_MAX_LETTERS 30
/* More for each letter, in full once the free reading is this unlikely. */
#define TUNE_COMMAND_LETTER_LEEWAY 0.35f
#define TUNE_COMMAND_FULL_DOUBT 8.0f
/* A phrase's threshold is scaled by the share of letters that it has in common with the free reading: by 1 if
 * they are this alike and by 0 if this unlike, but by no less than the least. */
#define TUNE_ALIKE 0.65f
#define TUNE_UNLIKE 0.3f
#define TUNE_COMMAND_LEAST_SHARE 0.15f
#define TUNE_KEYWORD_LEAST_SHARE 0.7f
/* The gap counts this many times if the free reading is plainly another sentence. */
#define TUNE_OTHER_SENTENCE_FACTOR 4.0f
/* Commands that are being read: how many at most, how far behind the likeliest, and what share of that
 * one's own gap is added. Those with other meanings have places and a beam of their own. */
#define TUNE_COMMAND_WIDTH 5
#define TUNE_COMMAND_BEAM 3.5f
#define TUNE_COMMAND_WIDENING 1.0f
#define TUNE_RIVAL_BEAM 3.5f
/* One spelling of a command gives way to another that is further on and this much likelier. */
#define TUNE_OUTRUN_MARGIN 1.0f
/* A command's first tokens may spend what this many later letters will allow. */
#define TUNE_COMMAND_LETTERS_AHEAD 3

/* What fires must lead every other meaning by this much. */
#define TUNE_KEYWORD_MARGIN 1.5f
#define TUNE_COMMAND_MARGIN 2.5f
/* A command of one word may be this much less likely than that nothing was said. */
#define TUNE_NOISE_MARGIN 0.5f
/* How far under its threshold a score is still reported. */
#define TUNE_NEAR_MISS 0.15f

/* How far into a word the decoder places its first token. */
#define TUNE_WORD_LAG_ROWS 2

/* Text that is less sure than this is taken for noise, which mostly comes as a word or two. */
#define TUNE_LEAST_CONFIDENCE 0.2f
#define TUNE_LEAST_SHORT_CONFIDENCE 0.5f

#endif
