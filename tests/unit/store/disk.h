/* The disk under the stores, which a test can stop at any write, rename, deletion or sync, and then
 * rob of what a power cut would lose. A store's folder is a name such as "0" in the current one. */
#ifndef CASTOR_TESTS_STORE_DISK_H
#define CASTOR_TESTS_STORE_DISK_H

/* In the folders whose names `folders` lists, as in "02", operations succeed `count` more times in
 * all. Later ones fail with `error`, and change nothing. */
void disk_stop_after(const char *folders, int count, int error);

typedef enum { NEVER_STOPPED, STOPPED_AT_WRITE, STOPPED_ELSEWHERE } disk_stop;

/* Ends that, and says which operation failed first. */
disk_stop disk_restart(void);

typedef enum {
    LOSE_NOTHING, /* only the process died */
    LOSE_DATA,    /* files that were not synced are empty */
    LOSE_ALL,     /* and the folder's names are as they were at its last sync */
    LOSS_KINDS
} disk_loss;

/* No store may be open. */
void disk_cut_power(char folder, disk_loss loss);

/* The names in a folder, sorted and joined by spaces. Valid until the next call. */
const char *disk_names(char folder);

#endif
