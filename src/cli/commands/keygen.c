#include <stdio.h>

#include "castor/key.h"
#include "cli/command.h"
#include "cli/output/report.h"

static int generate(const call *self) {
    char text[CASTOR_PUBLIC_KEY_TEXT];
    STEP(checked(castor_key_generate(text, self->operands[0])));
    puts(text);
    return 0;
}

static int show_public(const call *self) {
    char text[CASTOR_PUBLIC_KEY_TEXT];
    STEP(checked(castor_key_public(text, self->operands[0])));
    puts(text);
    return 0;
}

const command keygen_command = {
    .name = "keygen",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Write a new private key, and print its public key",
    .details = "Only you can read the file, and an existing one is never overwritten. The public\n"
               "key goes into the cluster file.",
    .example = "castor keygen party.key",
    .run = generate,
};

const command pubkey_command = {
    .name = "pubkey",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Print the public key of a private key",
    .example = "castor pubkey party.key",
    .run = show_public,
};
