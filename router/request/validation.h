#ifndef PANDO_ROUTER_REQUEST_VALIDATION_H_
#define PANDO_ROUTER_REQUEST_VALIDATION_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "router/request/request.h"

// The checks that need no model. Those that do are in model_text.h.

namespace pando::router {

inline constexpr size_t kMaxBodyBytes = 64 << 20;    // Of a request as it arrives.
inline constexpr size_t kMaxRequestBytes = 8 << 20;  // Of its text.
inline constexpr int kMaxPrompts = 256;
inline constexpr int kMaxChoices = 128;
inline constexpr int kMaxLogprobs = 20;
inline constexpr size_t kMaxBreakpoints = 4;

// InvalidArgument names the first field that is out of range.
absl::Status Validate(const Request& request);

// The part of that which bounds the text and the media.
absl::Status ValidateSize(const Request& request);

absl::Status CheckTextBytes(size_t bytes);
// For one prompt, which must fit a message to a group, and for all that one request fetches.
absl::Status CheckMediaBytes(int64_t bytes);
// Words to follow a field's name. Empty if a clip may be asked for this many.
std::string FramesProblem(int frames);

absl::Status ValidateMessages(std::span<const ChatMessage> messages);
// The messages, and the tools.
absl::Status ValidateChat(std::span<const ChatMessage> messages, const ChatOptions& options);

}  // namespace pando::router

#endif  // PANDO_ROUTER_REQUEST_VALIDATION_H_
