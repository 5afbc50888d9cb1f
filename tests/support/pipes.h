/* Transports among the threads of one test, which keep all that was sent. */
#ifndef CASTOR_TESTS_SUPPORT_PIPES_H
#define CASTOR_TESTS_SUPPORT_PIPES_H

#include "net/transport.h"

typedef struct pipes pipes;

pipes *pipes_create(void);
void pipes_free(pipes *self);

/* The transport of a party, or of ROLE_DEALER. */
transport *pipes_end(pipes *self, int role);

/* Everything that `from`, which may be ROLE_DEALER, has sent to party `to`. */
const uint8_t *pipes_sent(const pipes *self, int from, int to, size_t *bytes);

#endif
