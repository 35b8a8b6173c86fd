#ifndef PANDO_NET_HTTP_RESPONDER_H_
#define PANDO_NET_HTTP_RESPONDER_H_

#include <memory>

#include "net/http_server.h"

namespace pando {

struct HttpExchange;
struct HttpLoopState;

// Carries each call to the loop's thread, which it keeps running.
std::shared_ptr<HttpResponder> MakeHttpResponder(std::shared_ptr<HttpLoopState> loop,
                                                 std::shared_ptr<HttpExchange> exchange);

}  // namespace pando

#endif  // PANDO_NET_HTTP_RESPONDER_H_
