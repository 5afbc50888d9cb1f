/* The program's one client of a cluster, which shows progress and is cancelled by Ctrl-C. */
#ifndef CASTOR_CLI_REMOTE_H
#define CASTOR_CLI_REMOTE_H

#include "castor/client.h"
#include "cli/command.h"

/* Opens the cluster that --cluster and --key name. */
int remote_open(castor_client **out, const call *self);
int remote_open_local(castor_client **out, const castor_local *cluster);

/* Accepts NULL. */
void remote_close(castor_client *client);

/* Opens, acts and closes. */
int remote_do(const call *self, int (*action)(castor_client *client, const call *self));

/* Opening a client turns this on. Long work that cannot be cancelled turns it off meanwhile. */
void remote_catch_signals(bool catching);

/* Whether a signal has asked the program to stop since the client was opened. */
bool remote_interrupted(void);

/* If so, ends the program by that signal, so that a shell's loop stops too. */
void remote_pass_on_signal(void);

#endif
