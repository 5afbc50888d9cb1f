DOUBLE_SUITES += session
