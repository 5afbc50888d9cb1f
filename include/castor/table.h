/* Tables of named columns, from a file or from memory, and how they become a model's inputs. */
#ifndef CASTOR_TABLE_H
#define CASTOR_TABLE_H

#include "castor/io.h"
#include "castor/model.h"

typedef struct castor_table castor_table;

/* Opens a .csv, .tsv or .txt file, or a pipe. Its cells are read when it is matched. A .npy or .pb
 * file opens too, and gives one input and no ids. */
CASTOR_API castor_status castor_table_read(castor_table **out, const char *path);

/* Whether castor takes a file of this name for a table. */
CASTOR_API bool castor_path_is_table(const char *path);

/* An empty table, for the two calls below. */
CASTOR_API castor_status castor_table_create(castor_table **out, size_t rows);

/* These add a column with one value for each row. They copy `name` and borrow the values, which
 * must outlive the table. NaN and NULL are missing values, and texts are UTF-8. If every `name` is
 * NULL, the table has no header. */
CASTOR_API castor_status castor_table_add_numbers(castor_table *self, const char *name,
                                                  const double *values);
CASTOR_API castor_status castor_table_add_texts(castor_table *self, const char *name,
                                                const char *const *texts);

/* Accepts NULL. */
CASTOR_API void castor_table_free(castor_table *self);

/* An input of a model, or `columns` of its columns if that is not 0. */
typedef struct castor_input_part {
    size_t input, first_column, columns;
} castor_input_part;

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_table_options {
    size_t size;
    const char *id; /* the name of a column to keep as text */
    /* What the table is to give; by default every input. */
    const castor_input_part *parts;
    size_t part_count;
} castor_table_options;

/* A table's rows as a model takes them. Later versions may add fields at the end. */
typedef struct castor_batch {
    const castor_array *inputs; /* one for each part, in order; text is CASTOR_DIGEST */
    size_t input_count;
    size_t rows;
    const char *const *ids; /* one for each row, in UTF-8; NULL unless an id was asked for */
    const char *note;       /* what was skipped or taken by position; may be empty */
} castor_batch;

/* Finds each column by its name: that of an input with one column, or one that the owner has given
 * to castor_model_name_columns. Columns that have none are taken by position. Refuses a name that
 * is absent or ambiguous, and a cell that is missing where the model handles no missing value, by
 * its row and column. `options` may be NULL. *out needs neither the table nor the model. */
CASTOR_API castor_status castor_table_match(castor_batch **out, const castor_table *self,
                                            const castor_model *model,
                                            const castor_table_options *options);

/* Wipes the values. Accepts NULL. */
CASTOR_API void castor_batch_free(castor_batch *self);

/* Names the columns of a model's wide inputs, or of all its inputs, in order. The names are copied,
 * and become public with the model. Call it before the model is used. */
CASTOR_API castor_status castor_model_name_columns(castor_model *self, const char *const *names,
                                                   size_t count);

/* A name that was given so, or NULL. */
CASTOR_API const char *castor_model_column(const castor_model *self, size_t input, size_t column);

#endif
