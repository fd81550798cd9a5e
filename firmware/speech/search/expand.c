/* From one prediction to the few children that are worth keeping. */
#include "beam.h"
#include "choice.h"
#include "network/scalar.h"
#include "tuning.h"

enum { REREAD_TOKENS = 24, LOOP_ESCAPE_ROWS = 8 };

typedef struct {
    beam_t *beam;
    tree_node_t *node;
    const network_prediction_t *prediction;
    unsigned lane;
    uint32_t rows;
} expansion_t;

float beam_score(const beam_t *beam, const tree_node_t *node) {
    return node->total + match_bonus(beam->matcher, &node->match);
}

/* Whether this token and the one before were already read from the same audio. */
static bool rereads(const tree_node_t *node, uint16_t token, uint32_t position) {
    const tree_node_t *earlier = node->parent;
    for (int i = 0; earlier && earlier->parent && i < REREAD_TOKENS; i++, earlier = earlier->parent) {
        if (earlier->token != token || earlier->parent->token != node->token)
            continue;
        if (position <= earlier->position + 1u && node->position <= earlier->parent->position + 1u)
            return true;
    }
    return false;
}

/* The node after which the tokens stopped moving through the audio, if they have. */
static const tree_node_t *loop_start(const tree_node_t *node) {
    if (node->length <= TUNE_LOOP_TOKENS)
        return NULL;
    const tree_node_t *start = node;
    for (int i = 0; i < TUNE_LOOP_TOKENS; i++)
        start = start->parent;
    return node->anchor - start->anchor <= TUNE_LOOP_ROWS ? start : NULL;
}

static tree_node_t *adopt(const expansion_t *expansion, const tree_node_t *child) {
    tree_node_t *added = tree_add(&expansion->beam->tree, child);
    if (!added)
        return NULL;
    added->sibling = expansion->node->child;
    expansion->node->child = added;
    return added;
}

static void note_keyword(tree_node_t *node, const match_track_t *found) {
    if (!node->found.letters || found->cost < node->found.cost)
        node->found = *found;
}

/* The same tokens as `node`, taken again from further on in the audio. */
static tree_node_t skip_to(const tree_node_t *node, uint32_t anchor, float total) {
    tree_node_t skipped = *node;
    skipped.anchor = (uint16_t)anchor;
    skipped.total = total;
    return skipped;
}

static tree_node_t end_after(const expansion_t *expansion, const tree_node_t *node, float total, float cost) {
    tree_node_t end = *node;
    end.parent = (tree_node_t *)node;
    end.token = NETWORK_END_TOKEN;
    end.total = total;
    match_track_t found;
    if (match_end(expansion->beam->matcher, &end.match, cost, &found) && node == expansion->node) {
        note_keyword(expansion->node, &found);
    }
    return end;
}

/* The end of text only says that there is no more speech in the decoder's window. */
static void add_end(const expansion_t *expansion, float log_prob, float cost) {
    const tree_node_t *node = expansion->node;
    const network_shape_t *shape = &expansion->beam->shape;
    int unread = (int)expansion->rows - node->anchor;
    bool likeliest = expansion->prediction->tokens[0] == NETWORK_END_TOKEN;
    if (shape->whole)
        unread = 0;
    if (unread > shape->window_after) {
        if (!likeliest)
            return;
        tree_node_t skipped =
            skip_to(node, node->anchor + shape->window_after / 2u + 1, node->total + log_prob);
        adopt(expansion, &skipped);
    } else if (expansion->beam->ending) {
        unread -= TUNE_UNREAD_FREE_ROWS;
        if (unread > 0 && node->length)
            log_prob -= TUNE_UNREAD_COST * (float)unread;
        tree_node_t end = end_after(expansion, node, node->total + log_prob, cost);
        adopt(expansion, &end);
    }
}

/* Takes back the tokens of a loop, and goes on after the audio that caused it. */
static void escape(const expansion_t *expansion, const tree_node_t *start) {
    const tree_node_t *node = expansion->node;
    uint32_t anchor = node->anchor + LOOP_ESCAPE_ROWS;
    bool over = expansion->beam->ending && anchor + LOOP_ESCAPE_ROWS >= expansion->rows;
    tree_node_t child =
        over ? end_after(expansion, start, node->total, 0) : skip_to(start, anchor, node->total);
    child.match.command.state = 0;
    child.match.complete = false;
    adopt(expansion, &child);
}

static float token_cost(const expansion_t *expansion, float log_prob) {
    float cost = (1 - TUNE_KEYWORD_DOUBT) * expansion->prediction->log_probs[0] - log_prob;
    return cost > 0 ? cost : 0;
}

static float log_prob_of(const expansion_t *expansion, uint16_t token) {
    const network_prediction_t *prediction = expansion->prediction;
    for (unsigned i = 0; i < prediction->count; i++) {
        if (prediction->tokens[i] == token)
            return prediction->log_probs[i];
    }
    return network_log_prob(expansion->beam->network, expansion->lane, token);
}

static tree_node_t child_with(const expansion_t *expansion, uint16_t token) {
    tree_node_t *node = expansion->node, child = *node;
    child.parent = node;
    child.token = token;
    child.length++;
    child.log_prob = log_prob_of(expansion, token);
    if (expansion->beam->shape.ctc) {
        child.row = child.anchor++;
        child.total = (token == node->token ? node->blank : node->total) + child.log_prob;
        child.blank = BEAM_NEVER;
        child.path = (node->path + token) * 0x9e3779b1u;
    } else {
        child.position = (uint16_t)expansion->prediction->position;
        if (child.position > child.row)
            child.row = child.position;
        if (child.position > child.anchor)
            child.anchor = child.position;
        bool again = !expansion->beam->shape.whole && rereads(node, token, child.position);
        child.total += child.log_prob - (again ? TUNE_REREAD_COST : 0);
    }
    match_token_t taken = {token, child.row, token_cost(expansion, child.log_prob),
                           -expansion->prediction->log_probs[0]};
    match_track_t found;
    if (match_token(expansion->beam->matcher, &child.match, taken, &found))
        note_keyword(node, &found);
    return child;
}

/* The likeliest tokens, and then those that the phrases ask for, each once. */
static size_t list_candidates(const expansion_t *expansion) {
    const network_prediction_t *prediction = expansion->prediction;
    const matcher_t *matcher = expansion->beam->matcher;
    uint16_t *tokens = expansion->beam->offered;
    __builtin_memcpy(tokens, prediction->tokens, prediction->count * sizeof *tokens);
    lexicon_list_t list = {tokens, prediction->count, BEAM_MAX_CANDIDATES};
    float unlisted = token_cost(expansion, prediction->log_probs[prediction->count - 1]);
    bool keywords = !expansion->node->length || unlisted < matcher->reach * match_keyword_allowance(0, 0);
    match_offer(matcher, &expansion->node->match, keywords, &list);

    size_t count = prediction->count;
    for (size_t i = count; i < list.count; i++) {
        size_t same = 0;
        while (same < prediction->count && tokens[same] != tokens[i])
            same++;
        if (same == prediction->count)
            tokens[count++] = tokens[i];
    }
    return count;
}

/* Whether the text is over with this token, so that no pass need ask for its end. */
static bool is_last_mark(const expansion_t *expansion, const tree_node_t *child) {
    const beam_t *beam = expansion->beam;
    if (!beam->ending || beam->shape.ctc || beam->shape.whole)
        return false;
    pack_span_t text = pack_token(beam->matcher->lexicon.pack, child->token);
    bool after_word = !expansion->node->match.between_words;
    return after_word && text.size == 1 && (text.bytes[0] == '.' || text.bytes[0] == '?') &&
           (uint32_t)child->position + TUNE_LAST_MARK_ROWS >= expansion->rows;
}

static void add_chosen(const expansion_t *expansion, const choice_t *choice) {
    for (unsigned i = 0; i < choice->count; i++) {
        const tree_node_t *twin = expansion->node->child;
        while (twin && (twin->token != choice->entries[i].item || twin->parent != expansion->node)) {
            twin = twin->sibling;
        }
        if (twin)
            continue;
        tree_node_t child = child_with(expansion, choice->entries[i].item);
        tree_node_t *added = adopt(expansion, &child);
        if (added && is_last_mark(expansion, added)) {
            added->expanded = true;
            beam_expand_end(expansion->beam, added);
        }
    }
}

static void add_tokens(const expansion_t *expansion) {
    beam_t *beam = expansion->beam;
    choice_t likely = {.room = TUNE_WIDTH}, favoured = {.room = TUNE_BIAS_WIDTH};
    choice_t commands = {.room = TUNE_COMMAND_WIDTH}, keywords = {.room = TUNE_KEYWORD_WIDTH};
    choice_t meanings = {.room = TUNE_COMMAND_WIDTH};
    size_t count = list_candidates(expansion);
    for (size_t i = 0; i < count; i++) {
        uint16_t token = beam->offered[i];
        if (token == NETWORK_END_TOKEN || token == NETWORK_START_TOKEN)
            continue;
        tree_node_t child = child_with(expansion, token);
        uint32_t kind = match_text_kind(&child.match);
        choice_offer(&likely, token, kind, child.total);
        choice_offer(&favoured, token, kind, beam_score(beam, &child));
        if (match_in_command(&child.match)) {
            choice_offer(&commands, token, match_command_kind(&child.match), child.total);
            choice_offer(&meanings, token, child.match.command.meaning, child.total);
        }
        const match_track_t *keyword = match_keyword(&child.match);
        if (keyword)
            choice_offer(&keywords, token, match_keyword_kind(keyword), match_promise(keyword));
    }
    add_chosen(expansion, &likely);
    add_chosen(expansion, &favoured);
    add_chosen(expansion, &commands);
    choice_cut(&meanings, choice_highest(&commands, BEAM_NEVER) - TUNE_RIVAL_BEAM);
    add_chosen(expansion, &meanings);
    add_chosen(expansion, &keywords);
}

void beam_expand_end(beam_t *beam, tree_node_t *node) {
    expansion_t expansion = {.beam = beam, .node = node};
    tree_node_t end = end_after(&expansion, node, node->total, 0);
    adopt(&expansion, &end);
}

void beam_expand_row(beam_t *beam, tree_node_t *node, unsigned lane) {
    expansion_t expansion = {beam, node, &beam->predictions[lane], lane, 0};
    float blank = log_prob_of(&expansion, NETWORK_END_TOKEN), again = BEAM_NEVER;
    if (node->blank < node->total) {
        float spoken = node->total + scalar_log(1 - scalar_exp(node->blank - node->total) + 1e-6f);
        again = spoken + log_prob_of(&expansion, node->token);
    }
    tree_node_t same = skip_to(node, node->anchor + 1u, beam_either(node->total + blank, again));
    same.blank = node->total + blank;
    match_wait(beam->matcher, &same.match, token_cost(&expansion, same.total - node->total));
    adopt(&expansion, &same);
    if (node->length + 1 < READING_MAX_TOKENS)
        add_tokens(&expansion);
}

void beam_expand(beam_t *beam, tree_node_t *node, unsigned lane) {
    const network_prediction_t *prediction = &beam->predictions[lane];
    expansion_t expansion = {beam, node, prediction, lane, network_rows(beam->network)};
    bool ends = prediction->tokens[0] == NETWORK_END_TOKEN;
    node->expanded = true;
    node->premature =
        !beam->ending && (ends ? (uint32_t)node->anchor + beam->shape.window_after >= expansion.rows
                               : prediction->position + TUNE_EDGE_ROWS + beam->patience > expansion.rows);
    const tree_node_t *loop = beam->shape.whole ? NULL : loop_start(node);
    if (loop && !ends) {
        escape(&expansion, loop);
        return;
    }
    bool full = node->length + 1 >= NETWORK_MAX_TOKENS;
    if (full) {
        tree_node_t end = end_after(&expansion, node, node->total, 0);
        end.match.complete = false;
        node->premature = !beam->ending;
        adopt(&expansion, &end);
        return;
    }
    float log_prob = log_prob_of(&expansion, NETWORK_END_TOKEN);
    add_end(&expansion, log_prob, token_cost(&expansion, log_prob));
    add_tokens(&expansion);
}
