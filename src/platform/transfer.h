#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "platform/curl.h"

namespace varve {

/// One request over HTTP or HTTPS. It follows no redirect unless it is set to.
class Transfer {
 public:
  /// Throws Error if there is no libcurl.
  explicit Transfer(const std::string& url);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  template <class T>
  void set(CURLoption option, T value) {
    curl().set(handle_.get(), option, value);
  }
  void add_header(const std::string& line);
  /// Up to ten, and never from HTTPS to HTTP.
  void follow_redirects();
  /// As the environment has it, but this computer is reached without a proxy.
  void use_system_settings();

  /// Gives each piece of the body to `receive`, which returns false to hang up; that is no failure. Throws what it
  /// throws.
  CURLcode run(std::function<bool(std::string_view piece)> receive);
  /// Of the answer so far.
  long status() const;

  /// Gets each header of the answer, with its name in lower case.
  std::function<void(std::string_view name, std::string_view value)> on_header;
  /// Asked once a second at least. If it returns false, the transfer fails.
  std::function<bool()> goes_on;

 private:
  static std::size_t take_header(char* data, std::size_t one, std::size_t size, void* self);
  static std::size_t take_body(char* data, std::size_t one, std::size_t size, void* self);
  static int tick(void* self, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent);

  bool secure_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl().free_list};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl().open(), curl().close};
  std::function<bool(std::string_view)> receive_;
  bool hung_up_ = false;
  std::exception_ptr thrown_;
};

}  // namespace varve
