/* What a user may do with a stored model, by this daemon's own store and cluster file. */
#ifndef CASTOR_DAEMON_SERVE_LIMITS_H
#define CASTOR_DAEMON_SERVE_LIMITS_H

#include "daemon/daemon.h"
#include "store/access.h"

/* Whether the user owns the model, or is an operator. */
bool user_manages(const cluster_member *user, const manifest *model);

/* Reads the lease's limits, and fails unless they let `user` run it. Free *out in any case. */
castor_status limits_check_run(model_access *out, castor_daemon *daemon, const store_lease *lease,
                               const char *user);

/* The same for seeing it, which its owner and operators always may. */
castor_status limits_check_see(model_access *out, const request *asked, const store_lease *lease);

/* The limits of the caller's model `name`, if it has one, after `change`, which may be NULL. Free
 * *out in any case. */
castor_status limits_after(model_access *out, request *asked, const char *name,
                           const Wire__Access *change);

/* The key in whose name the caller removes a model: its own, or for an operator that of an owner
 * who has left. */
castor_status limits_find_remover(uint8_t key[KEY_BYTES], request *asked, const char *name);

#endif
