// From an address to pixels, against what Pillow makes of the same files.

#include "support/files.h"

#include <gtest/gtest.h>
#include <httplib.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.h"
#include "chat/image_file.h"
#include "chat/image_scaling.h"
#include "platform/file.h"
#include "server/image_fetcher.h"
#include "server/image_reader.h"

namespace varve::testing {
namespace {

namespace fs = std::filesystem;

std::string image(const std::string& name) { return read_file(fixture("images/" + name)); }

nlohmann::json of_pillow(const char* key) { return nlohmann::json::parse(image("pixels.json")).at(key); }

Picture picture_of(const nlohmann::json& described) {
  Picture picture{described["width"], described["height"]};
  const std::string digits = described["rgb"];
  for (std::size_t at = 0; at < digits.size(); at += 2)
    picture.rgb.push_back(std::stoi(digits.substr(at, 2), nullptr, 16));
  return picture;
}

int worst_difference(const Picture& got, const Picture& expected) {
  int worst = got.rgb.size() == expected.rgb.size() ? 0 : 255;
  for (std::size_t i = 0; i < std::min(got.rgb.size(), expected.rgb.size()); ++i) {
    worst = std::max(worst, std::abs(got.rgb[i] - expected.rgb[i]));
  }
  return worst;
}

::testing::AssertionResult is_refused(const std::function<void()>& work, std::string_view reason) {
  try {
    work();
  } catch (const Error& error) {
    return ::testing::AssertionResult(std::string_view(error.what()).find(reason) != std::string::npos) << error.what();
  }
  return ::testing::AssertionFailure() << "it was accepted";
}

TEST(ImageFiles, GiveThePixelsThatPillowReads) {
  const nlohmann::json files = of_pillow("files");
  ASSERT_EQ(files.size(), 23U);
  for (const auto& [name, described] : files.items()) {
    const Picture got = ImageFile(image(name)).decode(), expected = picture_of(described);
    ASSERT_EQ(std::pair(got.width, got.height), std::pair(expected.width, expected.height)) << name;
    // JPEG leaves a decoder one step in each channel, and those of colour count nearly twice in RGB.
    EXPECT_LE(worst_difference(got, expected), name.starts_with("lossy") ? 4 : 0) << name;
  }
}

TEST(ImageFiles, AreRefusedByTheirHeaders) {
  const auto opening = [](const std::string& bytes) { return [=] { ImageFile{bytes}; }; };
  EXPECT_TRUE(is_refused(opening(image("too-large.png").substr(0, 200)), "8193 x 8192 pixels, and the limit is"));
  EXPECT_TRUE(is_refused(opening(image("too-thin.png")), "at most 200 times"));
  EXPECT_TRUE(is_refused(opening("<svg/>"), "PNG, JPEG, WebP or GIF"));
  EXPECT_TRUE(is_refused(opening(""), "is empty"));
}

TEST(ImageFiles, AreRefusedWhenCutShort) {
  for (const char* name :
       {"green.png", "green.jpg", "lossy-progressive.jpg", "lossy.webp", "clear.webp", "clear.gif"}) {
    const std::string whole = image(name);
    for (const std::size_t size : {whole.size() / 3, whole.size() - 30}) {
      EXPECT_TRUE(is_refused([&] { ImageFile(whole.substr(0, size)).decode(); }, "is not a sound")) << name << size;
    }
  }
  // Phones put a video after the end.
  EXPECT_EQ(ImageFile(image("green.jpg") + "\xFF\xDA more").decode().rgb, ImageFile(image("green.jpg")).decode().rgb);
}

// Pillow's weights have more bits than the makers', so a value may round the other way.
TEST(ImageScaling, AgreesWithPillow) {
  for (const nlohmann::json& described : of_pillow("scaled")) {
    const Picture expected = picture_of(described);
    EXPECT_LE(worst_difference(resized(picture_of(of_pillow("noise")), expected.width, expected.height), expected), 1);
  }
}

TEST(ImageScaling, ChoosesTheMakersSizes) {
  const auto size = [](int width, int height, int most = 4096) {
    const ImageGrid grid = grid_for(width, height, 32, std::min(64, most), most);
    return std::pair(32 * grid.columns, 32 * grid.rows);
  };
  EXPECT_EQ(size(1920, 1080), std::pair(1920, 1088));
  EXPECT_EQ(size(768, 400), std::pair(768, 384));
  EXPECT_EQ(size(640, 240), std::pair(640, 256));
  EXPECT_EQ(size(100, 50), std::pair(384, 192));
  EXPECT_EQ(size(3840, 2160), std::pair(2720, 1536));
  EXPECT_EQ(size(1, 1), std::pair(256, 256));
  EXPECT_EQ(size(2000, 10, 4), std::pair(128, 32));
}

TEST(ImageAddresses, MayBeDataUrlsHoweverTheyAreSpelled) {
  const ImagePlaces nowhere;
  const auto fetching = [&](const std::string& address) {
    return [&, address] { ImageFetcher(nowhere).fetch(address); };
  };
  for (const char* url :
       {"data:image/png;base64,+/8=", "data:;base64,+/8", " DATA:image/jpg;charset=x;BASE64,+/\r\n8=\n",
        "data:image/png;base64,-_8=", "data:image/png;base64,%2B%2F8%3D"}) {
    EXPECT_EQ(ImageFetcher(nowhere).fetch(url), "\xFB\xFF") << url;
  }
  EXPECT_TRUE(is_refused(fetching("data:image/png;base64,b'AAAA'"), "not valid base64"));
  EXPECT_TRUE(is_refused(fetching("data:image/svg+xml,<svg/>"), "must be in base64"));
  EXPECT_TRUE(is_refused(fetching(std::string(10'000, 'A')), "must be a data URL"));
  EXPECT_TRUE(is_refused(fetching(fs::absolute(fixture("images/red.png")).string()), "--image-dir"));
}

TEST(ImageAddresses, MayBePathsWithinOneFolder) {
  const TemporaryFolder root;
  replace_file(root / "open/a b.png", "inside");
  replace_file(root / "open-too/c.png", "outside");
  replace_file(root / "open/large.png", "");
  fs::resize_file(root / "open/large.png", kMaxImageBytes + 1);
  const ImagePlaces places{.folder = (root / "open" / "").string()};
  const std::string folder = (root / "open").generic_string();
  for (const std::string& path : {std::string("a b.png"), folder + "/a b.png", "file://" + folder + "/a%20b.png"}) {
    EXPECT_EQ(ImageFetcher(places).fetch(path), "inside") << path;
  }
  std::error_code not_on_windows;
  fs::create_symlink(root / "open-too/c.png", root / "open/link.png", not_on_windows);
  for (const std::string& path : {folder + "-too/c.png", folder + "/../open-too/c.png", folder + "/link.png",
                                  folder + "/none.png", folder, std::string("../open-too/c.png")}) {
    EXPECT_TRUE(is_refused([&] { ImageFetcher(places).fetch(path); }, "is not a file within")) << path;
  }
  EXPECT_TRUE(is_refused([&] { ImageFetcher(places).fetch("large.png"); }, "limit of 64 MiB"));
}

class ImageHost : public ::testing::Test {
 protected:
  ImageHost() {
    using httplib::DataSink, httplib::Request, httplib::Response;
    server_.Get("/a", [this](const Request& /*in*/, Response& out) {
      ++asked_;
      out.set_content("pixels", "image/png");
    });
    server_.Get("/moved", [](const Request& /*in*/, Response& out) { out.set_redirect("/a"); });
    server_.Get("/to-file", [this](const Request& /*in*/, Response& out) {
      out.set_redirect("file://" + (folder_ / "a.png").generic_string());
    });
    server_.Get("/endless/(\\d+)", [](const Request& in, Response& out) {
      out.set_chunked_content_provider(
          "image/png", [piece = std::string(std::stoi(in.matches[1]), 'a')](std::size_t, DataSink& sink) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            return sink.write(piece.data(), piece.size());
          });
    });
    url_ = message("http://127.0.0.1:{}", server_.bind_to_any_port("127.0.0.1"));
    thread_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
  }
  void TearDown() override { server_.stop(); }

  std::string fetch(const std::string& path) const { return ImageFetcher(places_).fetch(url_ + path); }

  const TemporaryFolder folder_;
  ImagePlaces places_;
  std::atomic<int> asked_ = 0;
  httplib::Server server_;
  std::string url_;
  std::jthread thread_;
};

TEST_F(ImageHost, IsAskedOnlyIfThatIsAllowed) {
  EXPECT_TRUE(is_refused([&] { fetch("/a"); }, "--image-urls"));
  EXPECT_EQ(asked_, 0);
  places_.web = true;
  EXPECT_EQ(fetch("/moved"), "pixels");
}

TEST_F(ImageHost, IsHeldToLimits) {
  places_.web = true;
  replace_file(folder_ / "a.png", "private");
  EXPECT_TRUE(is_refused([&] { fetch("/none"); }, "answered 404"));
  EXPECT_TRUE(is_refused([&] { fetch("/to-file"); }, "could not be fetched"));
  EXPECT_TRUE(is_refused([&] { fetch("/endless/1000000"); }, "limit of 64 MiB"));
  places_.patience = std::chrono::milliseconds(100);
  EXPECT_TRUE(is_refused([&] { fetch("/endless/1"); }, "within 0.1 s"));
}

TEST_F(ImageHost, DoesNotHoldUpAServerThatStops) {
  places_.web = true;
  ImageReader reader(Sight{.token_pixels = 32, .least_tokens = 1, .most_tokens = 1, .places = places_},
                     [] { return false; });
  Conversation conversation{.messages = {{.parts = {""}, .images = {{.part = 0, .address = url_ + "/endless/1"}}}}};
  const auto began = std::chrono::steady_clock::now();
  EXPECT_TRUE(is_refused([&] { reader.open(conversation, 1024); }, "shutting down"));
  EXPECT_LT(std::chrono::steady_clock::now() - began, places_.patience / 2);
}

}  // namespace
}  // namespace varve::testing
