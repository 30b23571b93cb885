"""Receives OTLP by the official definitions. Prints its port, and then each span as a line of JSON."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        for resource in request.resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                attributes = (*resource.resource.attributes, *span.attributes)
                line = {it.key: it.value.string_value or it.value.int_value for it in attributes}
                line |= {"path": self.path, "key": self.headers["X-Key"], "name": span.name}
                line |= {"trace": span.trace_id.hex(), "id": span.span_id.hex()}
                line |= {"parent": span.parent_span_id.hex(), "status": span.status.code}
                print(json.dumps(line), flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Handler)
print(json.dumps({"port": server.server_port}), flush=True)
server.serve_forever()
