#include "cli/commands/help.h"

#include <string.h>

#include "cli/options.h"

enum { OPTION_WIDTH = 26 };

void help_overview(FILE *stream, const char *prefix) {
    fputs("Usage: castor COMMAND [ARGUMENT...]\n"
          "\n"
          "Run a model on inputs that no server sees, with weights that no server sees.\n"
          "\n"
          "Commands:\n",
          stream);
    for (const command *const *each = commands; *each; each++)
        if (strncmp((*each)->name, prefix, strlen(prefix)) == 0)
            fprintf(stream, "  %-12s%s\n", (*each)->name, (*each)->summary);
    fputs("\n"
          "Example:\n"
          "  castor run model.onnx input.npy -o out\n"
          "\n"
          "'castor COMMAND --help' explains a command; 'castor --version' shows the version.\n",
          stream);
}

const option *command_option(const command *which, int place) {
    int own = 0;
    while (own < MAX_OPTIONS && which->options[own])
        own++;
    if (place < own)
        return which->options[place];
    if (place == own)
        return &option_quiet;
    return place == own + 1 ? &option_help : NULL;
}

static void print_option(const option *which) {
    int width = which->letter ? printf("  -%c, ", which->letter) : printf("      ");
    width += printf("--%s", which->name);
    if (which->value)
        width += printf(" %s", which->value);
    if (width > OPTION_WIDTH - 2) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s", OPTION_WIDTH - width, "", which->help);
    if (which->variable)
        printf(" (default $%s)", which->variable);
    putchar('\n');
}

void help_command(const command *which) {
    printf("Usage: castor %s%s%s [OPTION...]\n\n", which->name, which->operands ? " " : "",
           which->operands ? which->operands : "");
    printf("%s.\n", which->summary);
    if (which->details)
        printf("\n%s\n", which->details);
    puts("\nOptions:");
    for (int i = 0; command_option(which, i); i++)
        print_option(command_option(which, i));
    fputs("\nExample:\n  ", stdout);
    for (const char *c = which->example; *c; c++)
        printf(*c == '\n' ? "%c  " : "%c", *c);
    putchar('\n');
}
