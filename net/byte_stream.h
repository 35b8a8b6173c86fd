#ifndef PANDO_NET_BYTE_STREAM_H_
#define PANDO_NET_BYTE_STREAM_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

struct ssl_st;

namespace pando {

class Tls;

// Reads and writes an accepted socket, which it does not own, in plain text or through TLS. It
// never blocks, and holds no buffer while nothing is under way. Not thread-safe.
class ByteStream {
 public:
  enum class Outcome {
    kMoved,
    kAwaitReadable,  // Make the same call again then. With TLS, either call may wait for either.
    kAwaitWritable,
    kEnded,
    kFailed,
    kNotTls,  // The client began with plain HTTP. From here on the stream is plain too.
  };
  struct Result {
    Outcome outcome;
    size_t bytes = 0;
  };

  // `tls` may be null. The handshake happens in the first Reads.
  ByteStream(int socket, const Tls* tls);

  Result Read(std::span<char> buffer);
  Result Write(std::string_view bytes);

  bool in_handshake() const;

  // Tells the client that nothing follows. What Read gives afterwards is fit only to be dropped.
  void EndOutput();

 private:
  Result TlsOutcome(int returned, size_t bytes);

  int socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
  bool failed_ = false;
};

}  // namespace pando

#endif  // PANDO_NET_BYTE_STREAM_H_
