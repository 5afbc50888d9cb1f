/* Text inputs. Past the public API a text is its digest, so that an input has its declared shape,
 * and no shape shows how long the words are. */
#ifndef CASTOR_GRAPH_TEXTS_H
#define CASTOR_GRAPH_TEXTS_H

#include "graph/model.h"

/* `inputs` again, in `memory`, with each CASTOR_TEXT array as a CASTOR_DIGEST array. */
castor_status texts_digest(const castor_array **out, region *memory, const castor_array *inputs,
                           size_t count);

/* Refuses numbers for a text input, and text for any other. The arrays have been digested. */
castor_status texts_check(const castor_model *model, const castor_array *inputs, size_t count);

#endif
