#pragma once

#include <curl/curl.h>

#include "platform/dynamic_library.h"

namespace varve {

/// Linux has libcurl, which is loaded at its first use: with what it depends on, it is larger than all the rest of
/// Varve. Windows has none, so a small one is built in.
struct Curl {
#ifdef CURL_STATICLIB
#define VARVE_CURL(name) (name)
#else
  DynamicLibrary library{"libcurl.so.4"};
#define VARVE_CURL(name) library.function<decltype(name)>(#name)
#endif
  CURLcode started = VARVE_CURL(curl_global_init)(CURL_GLOBAL_DEFAULT);  // here, where only one thread can do it
  decltype(&curl_easy_init) open = VARVE_CURL(curl_easy_init);
  decltype(&curl_easy_cleanup) close = VARVE_CURL(curl_easy_cleanup);
  decltype(&curl_easy_setopt) set = VARVE_CURL(curl_easy_setopt);
  decltype(&curl_easy_getinfo) get = VARVE_CURL(curl_easy_getinfo);
  decltype(&curl_easy_perform) perform = VARVE_CURL(curl_easy_perform);
  decltype(&curl_easy_strerror) reason = VARVE_CURL(curl_easy_strerror);
  decltype(&curl_slist_append) append = VARVE_CURL(curl_slist_append);
  decltype(&curl_slist_free_all) free_list = VARVE_CURL(curl_slist_free_all);
#undef VARVE_CURL
};

/// Throws Error if the library is not there.
const Curl& curl();

}  // namespace varve
