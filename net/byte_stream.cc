#include "net/byte_stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>

#include "net/tls.h"

namespace pando {

ByteStream::ByteStream(int socket, const Tls* tls)
    : socket_(socket), session_(tls == nullptr ? nullptr : tls->NewSession(), SSL_free) {
  if (tls == nullptr) return;
  failed_ = session_ == nullptr || SSL_set_fd(session_.get(), socket) != 1;
  if (!failed_) SSL_set_accept_state(session_.get());
}

ByteStream::Result ByteStream::Read(std::span<char> buffer) {
  if (failed_) return {Outcome::kFailed};
  if (session_ != nullptr) {
    size_t bytes = 0;
    ERR_clear_error();
    const int returned = SSL_read_ex(session_.get(), buffer.data(), buffer.size(), &bytes);
    return TlsOutcome(returned, bytes);
  }
  const ssize_t bytes = recv(socket_, buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (bytes > 0) return {Outcome::kMoved, static_cast<size_t>(bytes)};
  if (bytes == 0) return {Outcome::kEnded};
  return {errno == EAGAIN ? Outcome::kAwaitReadable : Outcome::kFailed};
}

ByteStream::Result ByteStream::Write(std::string_view bytes) {
  if (failed_) return {Outcome::kFailed};
  if (bytes.empty()) return {Outcome::kMoved};
  if (session_ != nullptr) {
    size_t sent = 0;
    ERR_clear_error();
    const int returned = SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &sent);
    return TlsOutcome(returned, sent);
  }
  const ssize_t sent = send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) return {Outcome::kMoved, static_cast<size_t>(sent)};
  return {errno == EAGAIN ? Outcome::kAwaitWritable : Outcome::kFailed};
}

bool ByteStream::in_handshake() const {
  return session_ != nullptr && SSL_is_init_finished(session_.get()) == 0;
}

void ByteStream::EndOutput() {
  if (session_ != nullptr && !failed_ && !in_handshake()) SSL_shutdown(session_.get());
  session_.reset();
  shutdown(socket_, SHUT_WR);
}

ByteStream::Result ByteStream::TlsOutcome(int returned, size_t bytes) {
  switch (SSL_get_error(session_.get(), returned)) {
    case SSL_ERROR_NONE:
      return {Outcome::kMoved, bytes};
    case SSL_ERROR_WANT_READ:
      return {Outcome::kAwaitReadable};
    case SSL_ERROR_WANT_WRITE:
      return {Outcome::kAwaitWritable};
    case SSL_ERROR_ZERO_RETURN:
      return {Outcome::kEnded};
    default:
      failed_ = ERR_GET_REASON(ERR_peek_error()) != SSL_R_HTTP_REQUEST;
      if (failed_) return {Outcome::kFailed};
      session_.reset();
      return {Outcome::kNotTls};
  }
}

}  // namespace pando
