find_package(PCRE2 REQUIRED COMPONENTS 8BIT)
find_package(utf8proc REQUIRED)
find_package(nlohmann_json REQUIRED)

varve_library(text USES format PRIVATE PCRE2::8BIT utf8proc::utf8proc nlohmann_json::nlohmann_json SUBFOLDERS jinja)
target_compile_definitions(varve_text PRIVATE PCRE2_CODE_UNIT_WIDTH=8)
if(WIN32)  # GCC 15 misreads assignments to a std::variant
  set_source_files_properties(jinja/value.cpp PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)
endif()
