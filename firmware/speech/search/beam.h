/* The streaming beam search: token by token over an attention decoder, or row by row over CTC.
 *
 * A pass costs the decoder's whole size in memory traffic, so one search serves everything. Each step
 * keeps the likeliest free readings, the likeliest that are still a command, and those that are in the
 * middle of a keyword, and one pass takes them all, along with guesses at the tokens after them. */
#ifndef SPEECH_SEARCH_BEAM_H
#define SPEECH_SEARCH_BEAM_H

#include "tree.h"

#define BEAM_MAX_LIVE NETWORK_MAX_BATCH
#define BEAM_MAX_CANDIDATES 384
#define BEAM_MAX_GUESSES 8
#define BEAM_NEVER (-1e30f) /* the log-probability of what cannot be */

typedef struct {
    tree_node_t *nodes[BEAM_MAX_LIVE]; /* the likeliest free reading first */
    unsigned count;
} beam_live_t;

typedef struct {
    const tree_node_t *best;      /* with the vocabulary's bonus... */
    const tree_node_t *likeliest; /* ...and without it */
    const tree_node_t *command;   /* the likeliest command... */
    const tree_node_t *rival;     /* ...and the likeliest with another meaning */
    const tree_node_t *nothing;   /* the reading with no tokens */
} beam_ends_t;

typedef struct {
    network_t *network;
    const matcher_t *matcher;
    network_shape_t shape;
    uint16_t article;  /* the token for " the", or 0 */
    bool narrow;       /* the stick is behind */
    uint16_t patience; /* further rows that reading waits for */
    bool ending;       /* all the rows are there */
    tree_t tree;
    beam_live_t live;
    beam_live_t paused; /* `live` as it was before beam_finish */
    beam_ends_t ends;
    reading_spots_t spots;
    reading_t earlier; /* a reading that had to be thrown away, and is likely to come again */
    uint16_t first_predicted, predicted; /* CTC: the rows that `predictions` holds */
    uint64_t passes, lanes;
    /* Working space, which is too large for the stack. */
    reading_t reading;
    uint16_t offered[BEAM_MAX_CANDIDATES];
    network_prediction_t predictions[NETWORK_MAX_BATCH];
} beam_t;

void beam_init(beam_t *beam, network_t *network, const matcher_t *matcher);

/* Starts an utterance, whose commands start at this state of the phrases. */
void beam_begin(beam_t *beam, uint16_t commands);

/* Reads as far as the network's rows allow while speech goes on. */
void beam_advance(beam_t *beam);

/* Reads to the end, after network_finish. */
void beam_finish(beam_t *beam);

/* Undoes beam_finish, along with network_resume. Keywords that were found stay found. */
void beam_resume(beam_t *beam);

/* Drops what the hypotheses know of the phrases, which have been replaced. */
void beam_forget_phrases(beam_t *beam);

/* Whether a hypothesis may yet turn out to be a command. */
bool beam_in_command(const beam_t *beam);

/* Sets each keyword's likeness, by the best reading so far. */
void beam_compare_spots(beam_t *beam);

/* Keywords that end before this row have no rival under way. */
uint32_t beam_settled_row(const beam_t *beam);

/* The best reading so far. */
void beam_read(const beam_t *beam, reading_t *reading);

/* After beam_finish: gives the likeliest command, or returns false if none came near. */
bool beam_command(const beam_t *beam, reading_command_t *command);

/* Between the files of the search. */

/* Runs one pass, which expands every live node that is not yet, and the guesses that prove right. */
void beam_pass(beam_t *beam);

/* Gives a node its children, from lane `lane` of the last pass. */
void beam_expand(beam_t *beam, tree_node_t *node, unsigned lane);

/* Likewise for a CTC network: gives every live node its children after one more row. */
void beam_pass_ctc(beam_t *beam);

/* Gives a node of a CTC search its children: itself one row on, and itself with a token more. */
void beam_expand_row(beam_t *beam, tree_node_t *node, unsigned lane);

/* Gives a node that has read the last row its end, with no pass. */
void beam_expand_end(beam_t *beam, tree_node_t *node);

/* The log-probability that either of two things is so. */
float beam_either(float a, float b);

/* A node's total with the vocabulary's bonus. */
float beam_score(const beam_t *beam, const tree_node_t *node);

#endif
