#include "app/run_program.h"

int main(int argc, char** argv) { return varve::run_program({argv, argv + argc}); }
