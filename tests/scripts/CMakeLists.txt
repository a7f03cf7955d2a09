add_test(NAME scripts COMMAND python3 -B -m unittest discover -s tests/scripts WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
