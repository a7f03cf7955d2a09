#pragma once

#include "server/http.h"
#include "server/served_model.h"

// What each route does once the caller is let in and the model is ready. Each throws to refuse a request.

namespace varve {

HttpResponse complete_text(const HttpRequest& request, ServedModel& model);
HttpResponse complete_chat(const HttpRequest& request, ServedModel& model);
HttpResponse create_message(const HttpRequest& request, ServedModel& model);
HttpResponse count_message_tokens(const HttpRequest& request, ServedModel& model);
HttpResponse create_response(const HttpRequest& request, ServedModel& model);

HttpResponse tokenize(const HttpRequest& request, ServedModel& model);
HttpResponse detokenize(const HttpRequest& request, ServedModel& model);
HttpResponse apply_template(const HttpRequest& request, ServedModel& model);

}  // namespace varve
