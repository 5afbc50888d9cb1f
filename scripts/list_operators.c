/* Prints docs/operators.md from the table of operators. `make operators` rewrites that page. */
#include <stdio.h>
#include <string.h>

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
    "nodes and the model's own functions are resolved on loading. There is no Loop or Scan, and no "
    "If\n"
    "but the one that PyTorch writes for a squeeze.\n"
    "[precision.md](precision.md) has the ranges "
    "and errors.\n";

static const char conclusion[] =
    "\n"
    "## What scikit-learn's models show\n"
    "\n"
    "Coefficients, offsets, thresholds, tested features, branches, leaves, support vectors,\n"
    "categories and class labels are all secret. Their counts are public, and so are the length\n"
    "of the longest label and the kind of kernel and of final transform. Of a forest, the parties\n"
    "learn the number of trees, the greatest depth, and how many leaves the largest tree has.\n"
    "\n"
    "Trees compare inputs at 40 fractional bits, which holds every float32 from 2^-17 upwards\n"
    "exactly, so a feature that equals a threshold falls as it does in float32. The owner moves a\n"
    "scaler that feeds a forest into its thresholds, which keeps that true.\n"
    "\n"
    "The factors of a Scaler or a linear model are stored in three parts, so that features of "
    "1e-3\n"
    "and of 1e6 keep their precision side by side. A Mul or Div of an input table by a row of\n"
    "constants becomes such a Scaler, and its MatMul by float64 weights a LinearRegressor.\n"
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
    fputs(introduction, stdout);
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
