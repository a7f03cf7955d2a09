#include "server/http.h"

#include <httplib.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>
#include <vector>

#include "base/log.h"
#include "platform/heap.h"
#include "platform/network.h"

namespace varve {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

/// Connections over the limit that are told so. Any more are closed without a word.
constexpr int kTurnedAway = 64;
/// For what a refused client is still sending, and for the last answers of a server that stops.
constexpr std::chrono::seconds kGrace(2);

HttpError body_too_large() {
  return {httplib::PayloadTooLarge_413, message("the request body exceeds the limit of {}", byte_count(kMaxBodyBytes))};
}

/// For what the library refuses by itself.
HttpError refusal_with(int status) {
  if (status == httplib::PayloadTooLarge_413) return body_too_large();
  // Its own words for this would pass for an overflow of the context with some agents.
  if (status == httplib::UriTooLong_414) {
    return {status, message("the address exceeds the limit of {}", byte_count(CPPHTTPLIB_REQUEST_URI_MAX_LENGTH))};
  }
  return {status, httplib::status_message(status)};
}

[[noreturn]] void cannot_listen(const std::string& host, int port, int cause) {
  if (cause == EADDRINUSE) {
    fail("port {} on {} is already in use; stop the program that has it, or choose another with --port", port, host);
  }
  if (cause == EACCES) fail("port {} is reserved by the system; choose one above 1023 with --port", port);
  fail("cannot listen on {} port {}; --host must be an address of this machine", host, port);
}

/// Gives each connection a thread that ends with it. In a pool, every thread would keep the stack it had touched, and
/// the allocator's cache of what it had freed.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(int most) : most_(most) {}

  bool enqueue(std::function<void()> serve) override {
    std::erase_if(threads_,
                  [](const auto& thread) { return thread.wait_for(microseconds(0)) == std::future_status::ready; });
    if (std::ssize(threads_) >= most_) return false;
    try {
      threads_.push_back(std::async(std::launch::async, std::move(serve)));
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }

  void shutdown() override { threads_.clear(); }

 private:
  int most_;
  std::vector<std::future<void>> threads_;
};

/// One request's view of its connection. Reading throws HttpError once the sender has kept it waiting for too long in
/// all; the library's own limit is only on each wait, so a byte now and then would hold a connection for ever.
class PacedStream final : public httplib::Stream {
 public:
  PacedStream(Stream& socket, const HttpLimits& limits, const std::atomic<bool>& cut_off)
      : socket_(socket), limits_(limits), cut_off_(cut_off), credit_(limits.patience) {}

  ssize_t read(char* to, std::size_t size) override {
    const Clock::time_point began = Clock::now();
    if (!await_bytes(began + std::clamp<microseconds>(credit_, {}, limits_.patience))) return -1;
    socket_.set_read_timeout(0, 0);
    const ssize_t count = socket_.read(to, size);
    if (count < 0 && socket_.get_error() == httplib::Error::Timeout) {
      credit_ = {};
      throw HttpError(
          httplib::RequestTimeout_408,
          message("the request came too slowly: it may pause for {:g} s, and must average {} a second",
                  std::chrono::duration<double>(limits_.patience).count(), byte_count(limits_.least_bytes_a_second)));
    }
    credit_ += microseconds(count * std::micro::den / limits_.least_bytes_a_second);
    credit_ -= std::chrono::duration_cast<microseconds>(Clock::now() - began);
    return count;
  }

  ssize_t write(const char* bytes, std::size_t size) override {
    answered_ = true;
    return socket_.write(bytes, size);
  }

  bool answered() const { return answered_; }

  bool is_readable() const override { return socket_.is_readable(); }
  bool wait_readable() const override { return socket_.wait_readable(); }
  bool wait_writable() const override { return socket_.wait_writable(); }
  bool is_peer_alive() const override { return socket_.is_peer_alive(); }
  void get_remote_ip_and_port(std::string& ip, int& port) const override { socket_.get_remote_ip_and_port(ip, port); }
  void get_local_ip_and_port(std::string& ip, int& port) const override { socket_.get_local_ip_and_port(ip, port); }
  socket_t socket() const override { return socket_.socket(); }
  time_t duration() const override { return socket_.duration(); }

 private:
  /// False if the server cuts its connections off first. Under Windows' sockets that wakes nobody, so it looks up
  /// often.
  bool await_bytes(Clock::time_point deadline) {
    constexpr microseconds kLongestWait(250'000);
    while (!cut_off_) {
      const auto left = std::chrono::ceil<microseconds>(deadline - Clock::now());
      socket_.set_read_timeout(0, std::clamp(left, {}, kLongestWait).count());
      if (socket_.is_readable() || socket_.wait_readable() || Clock::now() >= deadline) return true;
    }
    return false;
  }

  Stream& socket_;
  const HttpLimits& limits_;
  const std::atomic<bool>& cut_off_;
  microseconds credit_;
  bool answered_ = false;
};

/// Reads a body, which counts towards the limit on all bodies for as long as this lives.
class BodyReader {
 public:
  BodyReader(std::atomic<std::size_t>& all_bytes, std::size_t limit) : all_bytes_(all_bytes), limit_(limit) {}
  ~BodyReader() { all_bytes_ -= own_bytes_; }

  std::string read(const httplib::Request& request, const httplib::ContentReader& reader) {
    if (request.is_multipart_form_data()) throw HttpError(httplib::BadRequest_400, "the body must be JSON, not a form");
    if (request.get_header_value_u64("Content-Length") > kMaxBodyBytes) throw body_too_large();
    // Past a limit the rest is read and dropped, or it would be taken for the connection's next request.
    std::string body;
    std::size_t sent = 0;
    bool kept = true;
    const bool whole = reader([&](const char* bytes, std::size_t size) {
      sent += size;
      kept = kept && sent <= kMaxBodyBytes && reserve(size);
      if (kept) body.append(bytes, size);
      return true;
    });
    if (sent > kMaxBodyBytes) throw body_too_large();
    if (!kept) {
      throw HttpError(httplib::ServiceUnavailable_503,
                      message("the server holds its limit of {} of requests; try again shortly", byte_count(limit_)));
    }
    if (!whole) throw HttpError(httplib::BadRequest_400, "the request body did not arrive whole, or is compressed");
    return body;
  }

 private:
  bool reserve(std::size_t bytes) {
    own_bytes_ += bytes;
    return (all_bytes_ += bytes) <= limit_;
  }

  std::atomic<std::size_t>& all_bytes_;
  std::size_t limit_;
  std::size_t own_bytes_ = 0;
};

void send(HttpResponse response, httplib::Response& to) {
  to.status = response.status;
  for (const auto& [name, value] : response.headers) to.set_header(name, value);
  if (!response.json.empty()) to.set_content(std::move(response.json), "application/json");
  if (!response.text.empty()) to.set_content(std::move(response.text), response.text_type);
  if (!response.stream_events) return;

  to.set_header("Cache-Control", "no-cache");
  to.set_header("X-Accel-Buffering", "no");  // or nginx would hold the events back
  to.set_chunked_content_provider(
      "text/event-stream", [stream_events = std::move(response.stream_events)](std::size_t, httplib::DataSink& sink) {
        bool sent = true;
        stream_events({.send = [&](std::string_view bytes) { sent = sink.write(bytes.data(), bytes.size()); },
                       .connected = [&] { return sent && sink.is_writable(); }});
        sink.done();
        return sent;
      });
}

/// For a request that never reached the library's routing.
void send_last(const HttpResponse& response, httplib::Stream& to) {
  std::string head = message("HTTP/1.1 {} {}\r\n", response.status, httplib::status_message(response.status));
  for (const auto& [name, value] : response.headers) head += message("{}: {}\r\n", name, value);
  to.write(message("{}Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}", head,
                   response.json.size(), response.json));
}

/// Closing a socket with bytes unread would reset it, and the client might lose the answer that it was sent.
void hear_out(httplib::Stream& stream) {
  std::array<char, 1 << 14> ignored{};
  stream.set_read_timeout(0, 200'000);
  for (const auto end = Clock::now() + kGrace; Clock::now() < end && stream.read(ignored.data(), ignored.size()) > 0;) {
  }
}

}  // namespace

class HttpServer::Listener final : public httplib::Server {
 public:
  Listener(const ServerOptions& options, HttpService& service) : service_(service), limits_(options.limits) {
    route_all();
    new_task_queue = [this] { return new ConnectionThreads(limits_.connections + kTurnedAway); };
    set_tcp_nodelay(true);
    // This much of a refused body is skipped, so that its sender hears why.
    set_payload_max_length(2 * kMaxBodyBytes);
    set_read_timeout(limits_.patience);
    set_write_timeout(limits_.patience);
    // The library's default, SO_REUSEPORT, would let two servers share a port without a word.
    set_socket_options(prepare_listener);

    errno = 0;
    const std::string& host = options.host;
    port_ = options.port == 0 ? bind_to_any_port(host) : (bind_to_port(host, options.port) ? options.port : -1);
    if (port_ < 0) cannot_listen(host, options.port, cause_of_failed_bind(host, options.port));
    thread_ = std::jthread([this] { listen_after_bind(); });
    wait_until_ready();
  }

  /// Before the destructor, since the connections' threads make virtual calls.
  void finish() {
    stop();
    {
      std::unique_lock lock(mutex_);
      closed_.wait_for(lock, kGrace, [&] { return sockets_.empty(); });
      cut_off_ = true;
      for (const socket_t socket : sockets_) httplib::detail::shutdown_socket(socket);
    }
    thread_.join();
  }

  int port() const { return port_; }

 private:
  /// The library only reads and writes; the service does the routing.
  void route_all() {
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      answer(request, response, [] { return std::string(); });
      return HandlerResponse::Handled;
    });
    Post(".*", [this](const httplib::Request& request, httplib::Response& response, const httplib::ContentReader& in) {
      BodyReader body(body_bytes_, limits_.all_bodies_bytes);
      answer(request, response, [&] { return body.read(request, in); });
    });
    set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (!response.body.empty()) return;
      send(service_.refuse(request.path, refusal_with(response.status)), response);
    });
  }

  void answer(const httplib::Request& request, httplib::Response& response, std::function<std::string()> read_body) {
    send(service_.answer({.method = request.method == "HEAD" ? "GET" : request.method,
                          .path = request.path,
                          .header = [&](const std::string& name) { return request.get_header_value(name); },
                          .parameter = [&](const std::string& name) { return request.get_param_value(name); },
                          .read_body = std::move(read_body),
                          .connected = [&] { return !request.is_connection_closed(); }}),
         response);
  }

  bool process_and_close_socket(socket_t socket) override {
    std::unique_lock lock(mutex_);
    sockets_.insert(socket);
    const bool admitted = admitted_ < limits_.connections;
    admitted_ += admitted ? 1 : 0;
    lock.unlock();

    httplib::detail::process_server_socket(svr_sock_, socket, keep_alive_max_count_, keep_alive_timeout_sec_,
                                           read_timeout_sec_, read_timeout_usec_, write_timeout_sec_,
                                           write_timeout_usec_, [&](httplib::Stream& stream, bool last, bool& closed) {
                                             const bool goes_on = exchange(stream, admitted, last, closed);
                                             // A body or a grammar takes megabytes for a moment, and each of the
                                             // allocator's many arenas would keep them.
                                             release_free_heap();
                                             return goes_on;
                                           });

    lock.lock();
    admitted_ -= admitted ? 1 : 0;
    sockets_.erase(socket);
    httplib::detail::shutdown_socket(socket);
    httplib::detail::close_socket(socket);
    closed_.notify_all();
    return true;
  }

  /// One request and its answer. False if the connection cannot carry another.
  bool exchange(httplib::Stream& stream, bool admitted, bool last, bool& closed) {
    PacedStream paced(stream, limits_, cut_off_);
    std::string path;
    const auto on_headers = [&](httplib::Request& request) {
      path = request.path;
      if (!admitted) {
        throw HttpError(httplib::ServiceUnavailable_503,
                        message("the server has its limit of {} connections; try again shortly", limits_.connections));
      }
      request.ranges.clear();
      // The library would take all that follows for the body.
      if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding")) {
        request.set_header("Content-Length", "0");
      }
    };
    try {
      if (process_request(paced, "", 0, "", 0, last, closed, on_headers) && !path.empty()) return true;
    } catch (const std::exception& error) {
      if (!paced.answered()) send_last(service_.refuse(path, error), stream);
    }
    hear_out(stream);
    return false;
  }

  HttpService& service_;
  HttpLimits limits_;
  int port_ = 0;
  std::atomic<std::size_t> body_bytes_ = 0;
  std::atomic<bool> cut_off_ = false;
  std::mutex mutex_;
  std::condition_variable closed_;
  std::set<socket_t> sockets_;
  int admitted_ = 0;
  std::jthread thread_;
};

HttpServer::HttpServer(const ServerOptions& options, HttpService& service)
    : listener_(std::make_unique<Listener>(options, service)) {}

HttpServer::~HttpServer() { listener_->finish(); }

int HttpServer::port() const { return listener_->port(); }

std::string to_base64(const std::string& bytes) { return httplib::detail::base64_encode(bytes); }

}  // namespace varve
