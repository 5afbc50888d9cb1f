#include <stdio.h>
#include <string.h>

#include "cli/commands/help.h"

static const char opening[] =
    "# bash completion for castor\n"
    "_castor() {\n"
    "    local word=${COMP_WORDS[COMP_CWORD]} last=${COMP_WORDS[COMP_CWORD-1]} words=\n"
    "    case \"${COMP_WORDS[*]:1:COMP_CWORD-1} \" in\n";

static const char closing[] = "    esac\n"
                              "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
                              "}\n"
                              "complete -o default -F _castor castor\n";

/* With no words to offer, bash completes a file name. */
static void print_case(const command *which) {
    printf("    '%s '*)\n        case $last in\n", which->name);
    for (int i = 0; command_option(which, i); i++) {
        const option *each = command_option(which, i);
        if (each->choices)
            printf("        --%s) words='%s' ;;\n", each->name, each->choices);
    }
    printf("        *) [[ $word == -* ]] && words='");
    for (int i = 0; command_option(which, i); i++)
        printf("%s--%s", i ? " " : "", command_option(which, i)->name);
    puts("' ;;\n        esac ;;");
}

/* The words that can follow `prefix`, which is empty or the first word of a name, with its space.
 */
static void print_next_words(const char *prefix, int length) {
    printf("    '%.*s ') words='", length ? length - 1 : 0, prefix);
    for (const command *const *each = commands; *each; each++)
        if (strncmp((*each)->name, prefix, (size_t)length) == 0) {
            const char *word = (*each)->name + length;
            printf("%.*s ", (int)strcspn(word, " "), word);
        }
    puts(length ? "--help' ;;" : "--help --version' ;;");
}

static int print_completion(const call *self) {
    (void)self;
    fputs(opening, stdout);
    print_next_words("", 0);
    const char *previous = "";
    for (const command *const *each = commands; *each; each++) {
        const char *name = (*each)->name, *space = strchr(name, ' ');
        if (space && strncmp(name, previous, (size_t)(space + 1 - name)) != 0)
            print_next_words(name, (int)(space + 1 - name));
        print_case(*each);
        previous = name;
    }
    fputs(closing, stdout);
    return 0;
}

const command completion_command = {
    .name = "completion",
    .summary = "Print the script that completes castor's commands in bash",
    .example = "source <(castor completion)",
    .run = print_completion,
};
