/* What a command is. Its description drives parsing, help, completion and the manual page.
 * Commands use the library through include/castor alone. */
#ifndef CASTOR_CLI_COMMAND_H
#define CASTOR_CLI_COMMAND_H

#include <limits.h>
#include <stdbool.h>

enum { MAX_OPTIONS = 40, ANY_NUMBER = INT_MAX };

typedef struct {
    const char *name;  /* without its dashes */
    const char *value; /* what help calls its value, or NULL for a flag; FILE and DIR complete */
    const char *help;
    const char *choices;  /* words for completion, with spaces between */
    const char *variable; /* an environment variable that stands in for it */
    char letter;          /* a short form */
    bool repeats;
} option;

typedef struct call call;

typedef struct {
    const char *name;                   /* one word, or two as in "model put" */
    const char *operands;               /* as in "MODEL.onnx INPUT..." */
    int least, most;                    /* operands */
    const char *summary;                /* one short line, with no full stop */
    const char *details;                /* lines of at most 80 characters; may be NULL */
    const char *example;                /* whole command lines */
    const option *options[MAX_OPTIONS]; /* --help and --quiet go without saying */
    int (*run)(const call *self);       /* returns the exit status */
} command;

/* A parsed command line. Its strings belong to argv. */
struct call {
    const command *command;
    char **operands;
    int operand_count;
    struct given_option {
        const option *option;
        const char *value;
    } * given;
    int given_count;
};

/* Every command, then NULL. */
extern const command *const commands[];

/* Parses the words after the command's name, which is argv[0]. Call call_free in any case. */
int call_parse(call *out, const command *which, int argc, char **argv);
void call_free(call *self);

/* The option's value, or else its variable's, or else NULL. */
const char *call_text(const call *self, const option *which);
bool call_has(const call *self, const option *which);

/* These return an exit status, and have printed the reason if it is not 0. */
int call_require(const char **out, const call *self, const option *which);
/* Leaves *value as it is unless the option was given. */
int call_number(int *value, const call *self, const option *which, int least, int most);

/* Splits "a,b" into at most `capacity` items, which point into *storage. The caller frees that,
 * also on failure. There are no items if the option was not given. */
int call_list(const char **items, int *count, char **storage, int capacity, const call *self,
              const option *which);

/* Finds the name closest to a mistyped word: set `word`, offer each name, then read `best`. */
typedef struct {
    const char *word, *best;
    int distance;
} suggestion;
void suggestion_offer(suggestion *self, const char *name);

#endif
