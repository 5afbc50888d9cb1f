# The long runs of the privacy tests and the range alarm's.
.PHONY: planted-faults alarm-jobs

planted-faults:
	@scripts/install-packages build test
	@env -u CASTOR $(PYTHON) scripts/plant_faults.py

alarm-jobs: $(BUILD)/unit-arith
	@ALARM_JOBS=10000 $< --verbose --filter='alarm/a_lone*' 2>&1 | grep -E 'warned|Synthesis.*Failing: 0'
