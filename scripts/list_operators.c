/* Prints docs/operators.md from the table of operators. `make operators` rewrites that page. */
#include <stdio.h>
#include <string.h>

#include "graph/onnx/import.h"
#include "graph/ops/family.h"

static const char introduction[] =
    "# Operators\n"
    "\n"
    "`make operators` writes this page from the table in `src/graph/ops`. `castor inspect MODEL`\n"
    "names all that a model uses and castor lacks.\n"
    "\n"
    "An operator takes all its attributes, and broadcasts as ONNX says, unless a note limits it.\n"
    "Inputs count from 0. Those listed as public must come from constants and shapes alone. Any\n"
    "other may be secret, integers and booleans too, and a secret index is never opened. Constant\n"
    "nodes, the model's own functions, [branches, loops and "
    "sequences](#branches-loops-and-sequences)\n"
    "are resolved on loading. [precision.md](precision.md) has the ranges and errors.\n"
    "\n"
    "castor reads IR versions up to %d, and opsets up to %d of ONNX's own domain, %d of ai.onnx.ml "
    "and\n"
    "%d of com.microsoft. It refuses a later one.\n";

static const char conclusion[] =
    "\n"
    "## Branches, loops and sequences\n"
    "\n"
    "A job has no jumps, so on loading castor takes one branch of an If, unrolls Loop and Scan, "
    "and\n"
    "turns a sequence into its tensors. That covers the operators whose names start with "
    "Sequence,\n"
    "but for SequenceMap, and SplitToSequence and ConcatFromSequence.\n"
    "\n"
    "Each condition, count, length and position must follow from integer constants and from sizes\n"
    "that the model's inputs fix. One that depends on an input's values, on a weight or on a free\n"
    "size is refused, as in `Loop that depends on a secret`. Free sizes are tried at 1, 64 and "
    "96,\n"
    "and a job whose own sizes would take another course is refused. Only the If that PyTorch\n"
    "writes for a squeeze is decided for each job.\n"
    "\n"
    "A loop runs at most 16,384 times, subgraphs lie at most 32 deep, and the unrolled graph has "
    "at\n"
    "most 262,144 nodes. The runs of a loop share their weights. The parties see how many there "
    "are.\n"
    "\n"
    "A Scan along first axes, whose body leaves its state as it is and has only elementwise\n"
    "operators and reductions, runs on all its slices at once and may have any length. skl2onnx\n"
    "writes the distances of nearest neighbours and of Gaussian processes in that way.\n"
    "\n"
    "## Types\n"
    "\n"
    "Values of bfloat16 and of the 8-bit and 4-bit floats are held as float32, and integers of 2 "
    "and\n"
    "4 bits as 8-bit ones. Inputs and outputs take those wider types. Only a cast or a "
    "quantisation\n"
    "rounds to the narrow type.\n"
    "\n"
    "Elementwise arithmetic on int64 constants is exact. Otherwise an integer of 2^53 or more may "
    "be\n"
    "moved, compared with smaller ones or used as a limit, and any other use is refused.\n"
    "\n"
    "## Quantised models\n"
    "\n"
    "The owner dequantises the weights, so a quantised model costs as much as its original, plus "
    "the\n"
    "rounding of its activations. A value that lies within castor's error of half a step may "
    "round\n"
    "the other way than in onnxruntime, which moves it by a whole step. In a deep model that "
    "happens\n"
    "often enough to pass the usual margin, and the original is the better choice.\n"
    "\n"
    "## External data\n"
    "\n"
    "Weights may lie in other files in the model's folder or below it. Links are followed, and "
    "must\n"
    "end there too. If the model's file is itself a link, as in Hugging Face's cache, a link "
    "beside\n"
    "it may also lead to the folder where the model really lies.\n"
    "\n"
    "## What scikit-learn's models show\n"
    "\n"
    "Coefficients, offsets, thresholds, tested features, branches, leaves, support vectors,\n"
    "categories and class labels are all secret. Their counts are public, and so are the length\n"
    "of the longest label and the kind of kernel and of final transform. [Trees](trees.md) says "
    "what a\n"
    "forest shows.\n"
    "\n"
    "[Tables](tables.md) says how text, missing values and large amounts reach these operators.\n"
    "\n"
    "## Adding an operator\n"
    "\n"
    "Write one function on the values of `src/arith/value.h`, and add one row to the table at the\n"
    "end of its family's file. That function folds constants, evaluates in float64 and lowers to "
    "a\n"
    "plan. `src/graph/op.h` explains the row.\n";

static void print_opsets(const op_row *row) {
    if (!row->last_opset)
        printf("from %d", row->first_opset);
    else if (row->last_opset == row->first_opset)
        printf("%d", row->first_opset);
    else
        printf("%d to %d", row->first_opset, row->last_opset);
}

static void print_row(const op_row *row) {
    bool contrib = row->domain && strcmp(row->domain, CONTRIB_DOMAIN) == 0;
    printf("| %s%s | ", contrib ? CONTRIB_DOMAIN "." : "", row->name);
    print_opsets(row);
    printf(" |");
    const char *separator = " ";
    for (int input = 0; row->publics && input < row->max_inputs; input++)
        if (inputs_have(row->publics, (size_t)input)) {
            printf("%s%d", separator, input);
            separator = ", ";
        }
    printf(" |%s%s |\n", row->note ? " " : "", row->note ? row->note : "");
}

int main(void) {
    printf(introduction, ONNX_NEWEST_IR, op_newest_opset(""), op_newest_opset(ML_DOMAIN),
           op_newest_opset(CONTRIB_DOMAIN));
    const op_family *family = NULL;
    for (size_t i = 0; (family = op_family_at(i)); i++) {
        printf("\n## %s\n\n", family->title);
        printf("| Operator | Opsets | Public inputs | Notes |\n| --- | --- | --- | --- |\n");
        for (size_t row = 0; row < family->count; row++)
            print_row(&family->rows[row]);
    }
    fputs(conclusion, stdout);
    return fflush(stdout) != 0;
}
