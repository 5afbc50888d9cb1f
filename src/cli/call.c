#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/command.h"
#include "cli/options.h"
#include "cli/output/report.h"

/* getopt reports an option with no letter as FIRST_CODE plus its place. */
enum { FIRST_CODE = 256, ROOM = MAX_OPTIONS + 3, LONGEST_WORD = 40 };

typedef struct {
    const option *options[ROOM];
    struct option words[ROOM];
    char letters[2 * ROOM];
} grammar;

static void grammar_add(grammar *self, const option *which) {
    int place = 0;
    while (self->options[place])
        place++;
    self->options[place] = which;
    self->words[place] =
        (struct option){which->name, which->value ? required_argument : no_argument, NULL,
                        which->letter ? which->letter : FIRST_CODE + place};
    char *end = strchr(self->letters, '\0');
    end[0] = which->letter;
    end[1] = which->letter && which->value ? ':' : '\0';
}

static const option *grammar_find(const grammar *self, int code) {
    for (int i = 0; self->options[i]; i++)
        if (self->words[i].val == code)
            return self->options[i];
    return NULL;
}

/* Insertions, deletions, changes and swaps of neighbours. */
static int edit_distance(const char *a, const char *b) {
    int rows = (int)strnlen(a, LONGEST_WORD), columns = (int)strnlen(b, LONGEST_WORD);
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= rows; i++)
        for (int j = 0; j <= columns; j++) {
            int best = i + j;
            if (i && j)
                best = MIN(cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]),
                           MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[rows][columns];
}

void suggestion_offer(suggestion *self, const char *name) {
    int distance = edit_distance(self->word, name);
    if (distance > (strlen(name) > 4 ? 2 : 1) || (self->best && distance >= self->distance))
        return;
    self->best = name;
    self->distance = distance;
}

static int refuse_option(const call *self, const grammar *known, const char *word) {
    const char *name = self->command->name;
    const option *which = grammar_find(known, optopt);
    if (which)
        return refuse("--%s %s", which->name, which->value ? "needs a value" : "takes no value");
    if (optopt)
        return refuse("unknown option -%c; see 'castor %s --help'", optopt, name);
    char *bare = must(strndup(word + 2, strcspn(word + 2, "=")));
    suggestion guess = {.word = bare};
    for (int i = 0; known->options[i]; i++)
        suggestion_offer(&guess, known->options[i]->name);
    int status = guess.best ? refuse("unknown option --%s; did you mean --%s?", bare, guess.best)
                            : refuse("unknown option --%s; see 'castor %s --help'", bare, name);
    free(bare);
    return status;
}

static const char *given_text(const call *self, const option *which) {
    for (int i = 0; i < self->given_count; i++)
        if (self->given[i].option == which)
            return self->given[i].value;
    return NULL;
}

static int take_option(call *self, const option *which) {
    bool again = given_text(self, which) != NULL;
    if (which->value && again && !which->repeats)
        return refuse("--%s was given twice", which->name);
    if (which->value && !*optarg)
        return refuse("--%s needs a value", which->name);
    if (which->value || !again)
        self->given[self->given_count++] = (struct given_option){which, which->value ? optarg : ""};
    return 0;
}

static int check_operands(const call *self) {
    const command *which = self->command;
    if (self->operand_count > which->most)
        return refuse("unexpected argument '%s'; see 'castor %s --help'",
                      self->operands[which->most], which->name);
    if (self->operand_count < which->least)
        return refuse("%s needs %s; see 'castor %s --help'", which->name, which->operands,
                      which->name);
    return 0;
}

int call_parse(call *out, const command *which, int argc, char **argv) {
    *out = (call){.command = which, .given = must(calloc((size_t)argc + ROOM, sizeof *out->given))};
    grammar known = {0};
    grammar_add(&known, &option_help);
    grammar_add(&known, &option_quiet);
    for (int i = 0; i < MAX_OPTIONS && which->options[i]; i++)
        grammar_add(&known, which->options[i]);

    opterr = 0;
    for (int code; (code = getopt_long(argc, argv, known.letters, known.words, NULL)) != -1;) {
        const option *found = grammar_find(&known, code);
        if (!found)
            return refuse_option(out, &known, argv[optind - 1]);
        STEP(take_option(out, found));
    }
    out->operands = argv + optind;
    out->operand_count = argc - optind;
    return call_has(out, &option_help) ? 0 : check_operands(out);
}

void call_free(call *self) {
    free(self->given);
}

const char *call_text(const call *self, const option *which) {
    const char *text = given_text(self, which);
    if (!text && which->variable)
        text = getenv(which->variable);
    return text && *text ? text : NULL;
}

bool call_has(const call *self, const option *which) {
    return given_text(self, which) != NULL;
}

int call_require(const char **out, const call *self, const option *which) {
    *out = call_text(self, which);
    if (*out)
        return 0;
    return refuse("%s needs --%s %s%s%s", self->command->name, which->name, which->value,
                  which->variable ? " or the variable " : "",
                  which->variable ? which->variable : "");
}

int call_number(int *value, const call *self, const option *which, int least, int most) {
    const char *text = call_text(self, which);
    if (!text)
        return 0;
    char *end = NULL;
    errno = 0;
    long number = strtol(text, &end, 10);
    bool bad = errno || *end || number < least || number > most;
    if (bad && most == INT_MAX)
        return refuse("--%s takes a whole number of %d or more, not '%s'", which->name, least,
                      text);
    if (bad)
        return refuse("--%s takes a whole number from %d to %d, not '%s'", which->name, least, most,
                      text);
    *value = (int)number;
    return 0;
}

int call_list(const char **items, int *count, char **storage, int capacity, const call *self,
              const option *which) {
    const char *text = call_text(self, which);
    *count = 0;
    *storage = text ? must(strdup(text)) : NULL;
    for (char *rest = *storage; rest;) {
        const char *item = strsep(&rest, ",");
        if (!*item || *count == capacity)
            return refuse("--%s takes 1 to %d items with commas between, not '%s'", which->name,
                          capacity, text);
        items[(*count)++] = item;
    }
    return 0;
}
