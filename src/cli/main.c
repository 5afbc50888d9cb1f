#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "cli/commands/help.h"
#include "cli/options.h"
#include "cli/output/report.h"
#include "cli/output/wipe.h"
#include "cli/remote.h"

static const command *find_command(const char *name) {
    for (const command *const *each = commands; *each; each++)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}

/* Whether `word` only begins names, as "model" does. */
static bool is_group(const char *word) {
    size_t length = strlen(word);
    for (const command *const *each = commands; *each; each++)
        if (strncmp((*each)->name, word, length) == 0 && (*each)->name[length] == ' ')
            return true;
    return false;
}

static int refuse_command(const char *name, const char *next) {
    if (*name == '-' && (find_command(next) || is_group(next)))
        return refuse("options go after the command, as in 'castor %s %s'", next, name);
    char *both = format_text("%s %s", name, next);
    suggestion one = {.word = name}, two = {.word = both};
    suggestion_offer(&one, "--version");
    suggestion_offer(&one, "--help");
    for (const command *const *each = commands; *each; each++) {
        suggestion_offer(&one, (*each)->name);
        if (strchr((*each)->name, ' '))
            suggestion_offer(&two, (*each)->name);
    }
    const char *best = one.best ? one.best : two.best, *typed = is_group(name) ? both : name;
    int status = best ? refuse("unknown command '%s'; did you mean '%s'?", typed, best)
                      : refuse("unknown command '%s'; see 'castor --help'", typed);
    free(both);
    return status;
}

static int execute(const command *which, int argc, char **argv) {
    call parsed;
    int status = call_parse(&parsed, which, argc, argv);
    if (call_has(&parsed, &option_quiet))
        report_be_quiet();
    if (status == 0 && call_has(&parsed, &option_help))
        help_command(which);
    else if (status == 0)
        status = which->run(&parsed);
    call_free(&parsed);
    return status;
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

/* argv holds the words after the program's name. */
static int dispatch(int argc, char **argv) {
    bool help = argc > 0 && is_help(argv[0]);
    argc -= help;
    argv += help;
    const char *name = argc > 0 ? argv[0] : "", *next = argc > 1 ? argv[1] : "";
    if (strcmp(name, "--version") == 0) {
        printf("castor %s\n", castor_version());
        return 0;
    }
    bool group = is_group(name);
    if (argc == 0 || (group && (argc == 1 || is_help(next)))) {
        help |= is_help(next);
        help_overview(help ? stdout : stderr, name);
        return help ? 0 : EXIT_BAD_CALL;
    }
    char *whole = group ? format_text("%s %s", name, next) : format_text("%s", name);
    const command *which = find_command(whole);
    free(whole);
    if (!which)
        return refuse_command(name, next);
    if (!help)
        return execute(which, argc - group, argv + group);
    help_command(which);
    return 0;
}

int main(int argc, char **argv) {
    /* Every command may hold keys, weights or inputs, and none of them belongs in a core dump.
     * The limit alone would not stop one that the kernel pipes to a collector. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    /* A file past the size limit is then a failed write, which is reported and cleaned up. */
    signal(SIGXFSZ, SIG_IGN);
    /* A daemon has descriptors for each role in each job. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    if (castor_local_requested(argc, argv))
        return castor_local_serve() != CASTOR_OK;
    wipe_prepare();
    int status = dispatch(argc - 1, argv + 1);
    progress_clear();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0)
        status = give_up("cannot write to standard output: %s", strerror(errno));
    wipe_finish();
    remote_pass_on_signal();
    return status;
}
