#include "server/http.h"

#include <httplib.h>

#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "base/log.h"

namespace varve {
namespace {

constexpr std::size_t kConnections = 128;  // served at once; more wait their turn
constexpr std::chrono::seconds kStallLimit(15);

HttpError body_too_large() {
  return {httplib::PayloadTooLarge_413, message("the request body exceeds the limit of {}", byte_count(kMaxBodyBytes))};
}

std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
  if (request.is_multipart_form_data()) throw HttpError(httplib::BadRequest_400, "the body must be JSON, not a form");
  if (request.get_header_value_u64("Content-Length") > kMaxBodyBytes) throw body_too_large();
  std::string body;
  const bool whole = reader([&](const char* bytes, std::size_t size) {
    body.append(bytes, size);
    return body.size() <= kMaxBodyBytes;
  });
  if (body.size() > kMaxBodyBytes) throw body_too_large();
  if (!whole) throw HttpError(httplib::BadRequest_400, "the request body did not arrive whole, or is compressed");
  return body;
}

void send(HttpResponse response, httplib::Response& to) {
  to.status = response.status;
  if (!response.stream_events) return to.set_content(std::move(response.json), "application/json");

  to.set_header("Cache-Control", "no-cache");
  to.set_chunked_content_provider(
      "text/event-stream", [stream_events = std::move(response.stream_events)](std::size_t, httplib::DataSink& sink) {
        bool sent = true;
        stream_events({.send = [&](std::string_view bytes) { sent = sink.write(bytes.data(), bytes.size()); },
                       .connected = [&] { return sent && sink.is_writable(); }});
        sink.done();
        return sent;
      });
}

[[noreturn]] void cannot_listen(const std::string& host, int port, int cause) {
  if (cause == EADDRINUSE) {
    fail("port {} on {} is already in use; stop the program that has it, or choose another with --port", port, host);
  }
  if (cause == EACCES) fail("port {} is reserved by the system; choose one above 1023 with --port", port);
  fail("cannot listen on {} port {}; --host must be an address of this machine", host, port);
}

}  // namespace

struct HttpServer::Parts {
  void add(const HttpRoute& route);
  HttpError refusal(const httplib::Request& request, int status) const;

  Explain explain;
  std::string route_list;
  httplib::Server server;
  int port = 0;
  std::jthread listener;
};

HttpError HttpServer::Parts::refusal(const httplib::Request& request, int status) const {
  if (status == httplib::NotFound_404) {
    return {status, message("there is no route {} {}; there are {}", request.method, request.path, route_list)};
  }
  if (status == httplib::PayloadTooLarge_413) return body_too_large();
  return {status, httplib::status_message(status)};
}

void HttpServer::Parts::add(const HttpRoute& route) {
  const bool get = route.method == HttpRoute::Method::kGet;
  route_list += message("{}{} {}", route_list.empty() ? "" : ", ", get ? "GET" : "POST", route.path);
  const auto answer = [this, handle = route.handle](const httplib::Request& request, httplib::Response& response,
                                                    std::function<std::string()> body) {
    try {
      send(handle({.header = [&](const std::string& name) { return request.get_header_value(name); },
                   .read_body = std::move(body),
                   .connected = [&] { return !request.is_connection_closed(); }}),
           response);
    } catch (const std::exception& error) {
      send(explain(error), response);
    }
  };

  if (get) {
    server.Get(route.path, [answer](const httplib::Request& request, httplib::Response& response) {
      answer(request, response, [] { return std::string(); });
    });
  } else {
    server.Post(route.path, [answer](const httplib::Request& request, httplib::Response& response,
                                     const httplib::ContentReader& reader) {
      answer(request, response, [&] { return read_body(request, reader); });
    });
  }
}

HttpServer::HttpServer(const std::string& host, int port, const std::vector<HttpRoute>& routes, Explain explain)
    : parts_(std::make_unique<Parts>()) {
  parts_->explain = std::move(explain);
  for (const HttpRoute& route : routes) parts_->add(route);

  httplib::Server& server = parts_->server;
  // Left to itself, the library would first read plain curl's body as a form, and refuse one of 8 KiB as too large.
  server.Post(".*", [](const httplib::Request&, httplib::Response& response, const httplib::ContentReader&) {
    response.status = httplib::NotFound_404;
  });
  server.set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
    if (response.body.empty()) send(parts_->explain(parts_->refusal(request, response.status)), response);
  });
  server.new_task_queue = [] {
    return new httplib::ThreadPool(kConnections);
  };  // NOLINT(cppcoreguidelines-owning-memory)
  server.set_tcp_nodelay(true);
  // This much of a refused body is skipped, so that its sender hears why.
  server.set_payload_max_length(2 * kMaxBodyBytes);
  server.set_read_timeout(kStallLimit);
  server.set_write_timeout(kStallLimit);
  // The library's default, SO_REUSEPORT, would let two servers share a port without a word.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });

  errno = 0;
  parts_->port = port == 0 ? server.bind_to_any_port(host) : (server.bind_to_port(host, port) ? port : -1);
  if (parts_->port < 0) cannot_listen(host, port, errno);
  parts_->listener = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

HttpServer::~HttpServer() { parts_->server.stop(); }

int HttpServer::port() const { return parts_->port; }

}  // namespace varve
