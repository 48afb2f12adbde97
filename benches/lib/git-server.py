"""Serves the repositories in /tmp/git: to anyone by git's protocol, and over HTTP to whoever has $PASSWORD."""

import base64
import http.server
import os
import subprocess

ROOT = "/tmp/git"
AUTHORIZATION = "Basic " + base64.b64encode(f"reader:{os.environ['PASSWORD']}".encode()).decode()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["authorization"] != AUTHORIZATION:
            return self.wfile.write(b"HTTP/1.0 401 Unauthorized\r\nwww-authenticate: Basic realm=git\r\n\r\n")
        path, _, query = self.path.partition("?")
        variables = {"HTTP_" + name.upper().replace("-", "_"): value for name, value in self.headers.items()}
        variables.update(os.environ, GIT_PROJECT_ROOT=ROOT, GIT_HTTP_EXPORT_ALL="1", REQUEST_METHOD=self.command)
        variables.update(PATH_INFO=path, QUERY_STRING=query, CONTENT_TYPE=self.headers.get("content-type", ""))
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = subprocess.run(["git", "http-backend"], env=variables, input=body, capture_output=True).stdout
        status = answer.split(b"\r\n")[0][8:] if answer.startswith(b"Status: ") else b"200 OK"
        self.wfile.write(b"HTTP/1.0 " + status + b"\r\n" + answer)

    do_POST = do_GET


os.makedirs(ROOT)
with open(os.path.expanduser("~/.gitconfig"), "w") as config:
    config.write("[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
    # Notes the repository of each pack that is sent. A fetch that finds nothing new gets none.
    config.write('[uploadpack]\npackObjectsHook = "pwd >>/tmp/packs;"\n')
subprocess.Popen(["git", "daemon", "--export-all", "--max-connections=0", f"--base-path={ROOT}"])
http.server.ThreadingHTTPServer(("", 8000), Handler).serve_forever()
