#include "beam.h"

#include "choice.h"
#include "transcript.h"
#include "tuning.h"
#include "words.h"

enum { MEETING_TOKENS = 4, TOKEN_LETTERS = 4 };

void beam_init(beam_t *beam, network_t *network, const matcher_t *matcher) {
    beam->network = network;
    beam->matcher = matcher;
    beam->shape = network_shape(network);
    beam->article = lexicon_token(&matcher->lexicon, " the");
    beam->narrow = false;
    beam->passes = beam->lanes = beam->patience = 0;
    beam_begin(beam, 0);
}

void beam_begin(beam_t *beam, uint16_t commands) {
    tree_clear(&beam->tree);
    tree_node_t start = {.token = NETWORK_START_TOKEN, .match = match_start(commands)};
    beam->live = (beam_live_t){{tree_add(&beam->tree, &start)}, 1};
    beam->paused.count = 0;
    beam->ends = (beam_ends_t){0};
    beam->ending = false;
    beam->spots.count = beam->earlier.count = beam->predicted = 0;
}

static void collect(beam_t *beam) {
    tree_t *tree = &beam->tree;
    tree_clear(tree);
    for (unsigned i = 0; i < beam->live.count; i++)
        tree_keep(tree, beam->live.nodes[i], true);
    for (unsigned i = 0; i < beam->paused.count; i++) {
        tree_keep(tree, beam->paused.nodes[i], false);
        tree_keep(tree, beam->paused.nodes[i]->parent, true);
    }
    tree_keep(tree, beam->ends.best, false);
    tree_keep(tree, beam->ends.likeliest, false);
    tree_keep(tree, beam->ends.command, false);
    tree_keep(tree, beam->ends.rival, false);
    tree_keep(tree, beam->ends.nothing, false);
}

static void note_spot(beam_t *beam, const tree_node_t *node) {
    const match_track_t *found = &node->found;
    const tree_node_t *last = node;
    while (last->parent && last->parent->match.between_words && last->match.between_words)
        last = last->parent;
    reading_spot_t spot = {.meaning = found->place.meaning,
                           .first_row = found->first_row,
                           .last_row = last->row,
                           .cost = found->cost,
                           .leading = found->leading};
    if (spot.meaning == MATCH_LONGER_WORD) {
        spot.last_row = spot.first_row;
        spot.text[0] = '-';
        reading_add_spot(&beam->spots, &spot);
        return;
    }
    tree_read(node, &beam->reading);
    char words[PHRASES_MAX_PHRASE + 1];
    transcript_fold(beam->matcher, &beam->reading, words, found->letters + 1u);
    match_spell(beam->matcher, beam->matcher->phrases.keywords, words, spot.text, sizeof spot.text);
    reading_add_spot(&beam->spots, &spot);
}

static float total_of(const tree_node_t *node) {
    return node ? node->total : BEAM_NEVER;
}

static void note_end(beam_t *beam, const tree_node_t *end) {
    beam_ends_t *ends = &beam->ends;
    if (!ends->best || beam_score(beam, end) > beam_score(beam, ends->best))
        ends->best = end;
    if (end->total > total_of(ends->likeliest))
        ends->likeliest = end;
    if (!end->length)
        ends->nothing = end;
    if (!end->match.complete)
        return;
    const match_t *other = ends->command ? &ends->command->match : &end->match;
    bool differs = other->meaning != end->match.meaning && other->sound != end->match.sound;
    if (!ends->command || end->total > ends->command->total) {
        if (differs)
            ends->rival = ends->command;
        ends->command = end;
    } else if (differs && end->total > total_of(ends->rival)) {
        ends->rival = end;
    }
}

static void keep(beam_t *beam, const choice_t *choice, bool forced) {
    beam_live_t *live = &beam->live;
    for (unsigned i = 0; i < choice->count && live->count < BEAM_MAX_LIVE; i++) {
        tree_node_t *node = &beam->tree.nodes[choice->entries[i].item];
        unsigned at = 0;
        while (at < live->count && live->nodes[at] != node)
            at++;
        if (at == live->count) {
            node->match.forced = true;
            live->nodes[live->count++] = node;
        }
        node->match.forced &= forced;
    }
}

/* The node among the last few that lead to `ahead` which has read as far as `node`, to the same end. */
static const tree_node_t *meeting(const beam_t *beam, const tree_node_t *node, const tree_node_t *ahead) {
    uint32_t kind = match_text_kind(&node->match);
    bool moved = !beam->shape.ctc && node->parent && node->parent->match.tail != node->match.tail;
    for (int i = 0; ahead && i < (moved ? MEETING_TOKENS : 1); i++, ahead = ahead->parent) {
        int apart = (int)ahead->anchor - (int)node->anchor;
        if (apart <= TUNE_MERGE_ROWS && -apart <= TUNE_MERGE_ROWS && match_text_kind(&ahead->match) == kind)
            return ahead;
    }
    return NULL;
}

/* Readings that have met again would go on side by side to the end, and each would take a lane. */
static void merge(const beam_t *beam, choice_t *choice) {
    unsigned beaten = 0;
    for (unsigned i = 0; i < choice->count; i++) {
        const tree_node_t *node = &beam->tree.nodes[choice->entries[i].item];
        for (unsigned j = 0; j < choice->count && !(beaten >> i & 1); j++) {
            if (i == j || beaten >> j & 1)
                continue;
            const tree_node_t *met = meeting(beam, node, &beam->tree.nodes[choice->entries[j].item]);
            if (met)
                beaten |= 1u << (beam_score(beam, met) > beam_score(beam, node) ? i : j);
        }
    }
    for (unsigned i = choice->count; i-- > 0;) {
        if (beaten >> i & 1)
            choice_remove(choice, i);
    }
}

/* Leaves the free readings that are worth a lane: if `single`, the best one and what it may fall back on. */
static void thin(const beam_t *beam, choice_t *favoured, choice_t *assured, bool single) {
    float best = choice_highest(assured, BEAM_NEVER);
    float ended = beam->ends.best ? beam_score(beam, beam->ends.best) : BEAM_NEVER;
    choice_cut(favoured, best - (beam->shape.ctc ? TUNE_CTC_BEAM : TUNE_BIAS_BEAM));
    choice_cut(assured, best - (beam->shape.ctc ? TUNE_CTC_BEAM : TUNE_BEAM));
    choice_cut(favoured, ended);
    choice_cut(assured, ended);
    merge(beam, favoured);
    merge(beam, assured);
    choice_trim(favoured, single ? 1 : TUNE_BIAS_WIDTH);
    choice_trim(assured, single ? 1 : TUNE_WIDTH);
}

static bool outruns(const tree_node_t *ahead, const tree_node_t *node) {
    return ahead->match.spelt >= node->match.spelt && ahead->total >= node->total + TUNE_OUTRUN_MARGIN;
}

/* "Bl" is not worth a lane beside a likelier "blind", if the commands give it no other way to go. */
static void drop_outrun(const beam_t *beam, choice_t *spellings) {
    const tree_node_t *nodes = beam->tree.nodes, *ended = beam->ends.command;
    choice_entry_t *entries = spellings->entries;
    for (unsigned i = 0; i < spellings->count;) {
        const tree_node_t *node = &nodes[entries[i].item];
        entries[i].kind = match_next_choice(beam->matcher, &node->match);
        bool outrun = ended && entries[i].kind == ended->match.meaning && outruns(ended, node);
        for (unsigned j = 0; j < i; j++)
            outrun |= entries[j].kind == entries[i].kind && outruns(&nodes[entries[j].item], node);
        if (outrun)
            choice_remove(spellings, i);
        else
            i++;
    }
}

/* Replaces the live nodes, all expanded, with the best of their children. */
static void step(beam_t *beam) {
    /* With and without the bonus that may yet be taken back. Most words start like some phrase of a large
     * vocabulary, so in one list those starts would crowd out the readings that win in the end. */
    choice_t favoured = {.room = CHOICE_MAX}, assured = {.room = CHOICE_MAX}, likeliest = {.room = 1};
    /* Never narrowed, and never all wordings of one meaning: a lost rival is a wrong action. */
    choice_t commands = {.room = CHOICE_MAX}, meanings = {.room = TUNE_COMMAND_WIDTH};
    choice_t keywords = {.room = beam->narrow ? 1 : TUNE_KEYWORD_WIDTH};
    for (unsigned i = 0; i < beam->live.count; i++) {
        tree_node_t *node = beam->live.nodes[i];
        if (node->found.letters)
            note_spot(beam, node);
        for (const tree_node_t *child = node->child; child; child = child->sibling) {
            if (child->token == NETWORK_END_TOKEN) {
                if (beam->ending)
                    note_end(beam, child);
                continue;
            }
            unsigned item = (unsigned)(child - beam->tree.nodes);
            float score = beam_score(beam, child);
            choice_offer(&favoured, item, item, score);
            choice_offer(&assured, item, item, score - bias_pending(&beam->matcher->bias, child->match.bias));
            choice_offer(&likeliest, item, 0, child->total);
            if (match_in_command(&child->match)) {
                choice_offer(&commands, item, match_command_kind(&child->match), child->total);
                choice_offer(&meanings, item, child->match.command.meaning, child->total);
            }
            const match_track_t *keyword = match_keyword(&child->match);
            if (keyword)
                choice_offer(&keywords, item, match_keyword_kind(keyword), match_promise(keyword));
        }
        node->child = NULL;
    }

    const beam_ends_t *ends = &beam->ends;
    drop_outrun(beam, &commands);
    drop_outrun(beam, &meanings);
    choice_trim(&commands, TUNE_COMMAND_WIDTH);
    /* Someone is waiting for the command, and every other reading of it would cost them a pass. */
    bool hurried = !beam->shape.ctc && beam->live.nodes[0]->length && commands.count &&
                   commands.entries[0].score > choice_highest(&likeliest, BEAM_NEVER) - TUNE_COMMAND_BEAM;
    thin(beam, &favoured, &assured, beam->narrow || hurried);
    float top = choice_highest(&likeliest, total_of(ends->likeliest));
    unsigned letters = TOKEN_LETTERS * (beam->live.nodes[0]->length + 1u) + TUNE_COMMAND_LETTERS_AHEAD;
    choice_cut(&commands, top - beam->matcher->reach * match_command_allowance(letters, -top));
    if (ends->command)
        choice_cut(&commands, ends->command->total - TUNE_COMMAND_MARGIN);
    /* The further the likeliest command is from the free reading, the less its lead means. */
    float first = choice_highest(&commands, BEAM_NEVER);
    float range = TUNE_COMMAND_BEAM + TUNE_COMMAND_WIDENING * (top - first);
    /* So does the lead of "kit", which may yet turn into "kitten", over "kitchen". */
    if (commands.count && match_in_word(beam->matcher, &beam->tree.nodes[commands.entries[0].item].match))
        range += TUNE_COMMAND_BEAM;
    choice_cut(&commands, first - range);
    choice_cut(&meanings, commands.count ? commands.entries[0].score - TUNE_RIVAL_BEAM : -BEAM_NEVER);
    /* Triggers are measured against the likeliest reading, which the bonus must not push out. */
    bool measuring = commands.count || ends->command || keywords.count || beam->spots.count;
    choice_cut(&likeliest, measuring ? total_of(ends->likeliest) : -BEAM_NEVER);

    const tree_node_t *leader = beam->live.nodes[0];
    beam->live.count = 0;
    /* When lanes are short, a trigger's hypotheses come before the second thoughts about the text. */
    choice_t fallback = assured;
    choice_trim(&fallback, 1);
    keep(beam, &favoured, false);
    keep(beam, &fallback, false);
    keep(beam, &likeliest, false);
    keep(beam, &commands, true);
    keep(beam, &meanings, true);
    keep(beam, &keywords, true);
    keep(beam, &assured, false);
    /* Only a tree or a cache that is full leaves nothing: the text so far is then the result. */
    if (!beam->live.count && !ends->best)
        beam->ends.best = leader;
}

static bool all_expanded(const beam_t *beam) {
    for (unsigned i = 0; i < beam->live.count; i++) {
        if (!beam->live.nodes[i]->expanded)
            return false;
    }
    return true;
}

/* Whether the next step would rest on a pass that ran out of audio. */
static bool must_wait(const beam_t *beam) {
    const tree_node_t *leader = beam->live.nodes[0];
    for (unsigned i = 0; i < beam->live.count; i++) {
        const tree_node_t *node = beam->live.nodes[i];
        if (node->premature && (node->total > leader->total - TUNE_BEAM || match_in_command(&node->match))) {
            return true;
        }
    }
    return false;
}

/* Keeps the leader's likeliest next token as a guess for the pass that will be done again. */
static void put_off(beam_t *beam) {
    const tree_node_t *leader = beam->live.nodes[0], *best = NULL;
    for (const tree_node_t *child = leader->child; child; child = child->sibling) {
        if (child->parent == leader && (!best || child->total > best->total))
            best = child;
    }
    if (best && best->length >= beam->earlier.count)
        tree_read(best, &beam->earlier);
}

static void expand_all(beam_t *beam) {
    if (all_expanded(beam))
        return;
    collect(beam);
    (beam->shape.ctc ? beam_pass_ctc : beam_pass)(beam);
}

/* Forgets the passes that ran out of audio, now that there is more. */
static void undo_premature(tree_node_t *node) {
    if (node->premature)
        tree_undo(node);
    for (tree_node_t *child = node->child; child; child = child->sibling)
        undo_premature(child);
}

void beam_advance(beam_t *beam) {
    uint32_t rows = network_rows(beam->network);
    for (unsigned i = 0; i < beam->live.count; i++)
        undo_premature(beam->live.nodes[i]);
    while (beam->live.count && !beam->shape.waits) {
        beam->patience = beam_in_command(beam) ? 0 : TUNE_PATIENT_ROWS;
        uint32_t wanted = beam->shape.ctc ? 1u : TUNE_START_ROWS + (uint32_t)beam->patience;
        if (!all_expanded(beam) && beam->live.nodes[0]->anchor + wanted > rows)
            return;
        expand_all(beam);
        if (must_wait(beam)) {
            put_off(beam);
            return;
        }
        step(beam);
    }
}

void beam_finish(beam_t *beam) {
    for (unsigned i = 0; i < beam->live.count; i++)
        undo_premature(beam->live.nodes[i]);
    beam->paused = beam->live;
    beam->ending = true;
    while (beam->live.count && network_rows(beam->network)) {
        expand_all(beam);
        step(beam);
    }
    /* Doubt whether anything was said at all is no reason to hear a keyword. */
    const tree_node_t *likeliest = beam->ends.likeliest;
    float doubt = likeliest && likeliest->length ? -likeliest->total : 0;
    for (reading_spot_t *spot = beam->spots.spots; spot < beam->spots.spots + beam->spots.count; spot++) {
        bool alone = spot->leading &&
                     (uint32_t)spot->last_row + TUNE_KEYWORD_ALONE_ROWS >= network_rows(beam->network);
        spot->doubt = alone ? doubt : 0;
    }
}

void beam_resume(beam_t *beam) {
    beam_read(beam, &beam->earlier);
    beam->live = beam->paused;
    beam->paused.count = beam->predicted = 0;
    beam->ending = false;
    if (beam->live.count)
        beam->ends = (beam_ends_t){0};
    for (unsigned i = 0; i < beam->live.count; i++)
        tree_undo(beam->live.nodes[i]);
}

void beam_forget_phrases(beam_t *beam) {
    collect(beam);
    for (unsigned i = 0; i < TREE_NODES; i++) {
        tree_node_t *node = &beam->tree.nodes[i];
        if (!beam->tree.kept[i])
            continue;
        node->match = (match_t){.bias.earned = node->match.bias.earned};
        node->found.letters = 0;
    }
    beam->ends.command = beam->ends.rival = NULL;
    beam->spots.count = 0;
}

bool beam_in_command(const beam_t *beam) {
    for (unsigned i = 0; i < beam->live.count; i++) {
        if (match_in_command(&beam->live.nodes[i]->match))
            return true;
    }
    return false;
}

uint32_t beam_settled_row(const beam_t *beam) {
    uint32_t row = UINT32_MAX;
    for (unsigned i = 0; i < beam->live.count; i++) {
        const match_track_t *tracks = beam->live.nodes[i]->match.tracks;
        for (int t = 0; t < MATCH_TRACKS; t++) {
            if (tracks[t].letters && tracks[t].first_row < row)
                row = tracks[t].first_row;
        }
    }
    return row;
}

void beam_read(const beam_t *beam, reading_t *reading) {
    tree_read(beam->live.count ? beam->live.nodes[0] : beam->ends.best, reading);
}

bool beam_command(const beam_t *beam, reading_command_t *command) {
    const beam_ends_t *ends = &beam->ends;
    if (!ends->command)
        return false;
    tree_read(ends->command, &command->reading);
    command->meaning = ends->command->match.meaning;
    tree_read(ends->likeliest, &command->likeliest);
    command->doubt = -ends->likeliest->total;
    command->gap = ends->likeliest->total - ends->command->total;
    command->lead = ends->command->total - total_of(ends->rival);
    command->like_noise = ends->command->total + TUNE_NOISE_MARGIN < total_of(ends->nothing);
    return true;
}

/* Keeps the words that have a token in the keyword's stretch of audio. */
static void keep_around(const lexicon_t *lexicon, reading_t *reading, const reading_spot_t *spot) {
    uint16_t kept = 0, word = 0;
    bool near = false;
    for (unsigned i = 0; i < reading->count; i++) {
        reading_token_t token = reading->tokens[i];
        uint8_t folded[LEXICON_MAX_FOLDED];
        if (lexicon_fold(lexicon, token.token, folded) && folded[0] == ' ') {
            word = kept = near ? kept : word;
            near = false;
        }
        near |= reading_spot_touches(spot, token.row, token.row);
        reading->tokens[kept++] = token;
    }
    reading->count = near ? kept : word;
}

void beam_compare_spots(beam_t *beam) {
    for (reading_spot_t *spot = beam->spots.spots; spot < beam->spots.spots + beam->spots.count; spot++) {
        char words[PHRASES_MAX_SENTENCE];
        beam_read(beam, &beam->reading);
        keep_around(&beam->matcher->lexicon, &beam->reading, spot);
        transcript_fold(beam->matcher, &beam->reading, words, sizeof words);
        spot->likeness = words_likeness(words, spot->text);
    }
}
