# `make operators` rewrites docs/operators.md from the table of operators.

.PHONY: operators
operators: $(BUILD)/list-operators
	$< >docs/operators.md

$(BUILD)/list-operators: $(BUILD)/scripts/list_operators.o $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

test-programs: $(BUILD)/list-operators

-include $(BUILD)/scripts/list_operators.d
