"""E2B's SDK for Python. Each test runs with the sync classes and with the async ones; e2b.test.ts starts them."""

import asyncio
import inspect
import io
import os
import unittest
import uuid

# Without these, the SDK would call E2B.
assert os.environ["E2B_API_URL"] and os.environ["E2B_SANDBOX_URL"] and os.environ["E2B_DOMAIN"].endswith(".invalid")

import e2b


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def until(holds):
    for _ in range(1200):
        if await done(holds()):
            return
        await asyncio.sleep(0.1)
    raise TimeoutError("gave up waiting")


class Tests:
    async def asyncSetUp(self):
        # Its reports of slow steps would bury a failure.
        asyncio.get_running_loop().set_debug(False)

    async def test_a_sandbox_from_create_to_kill(self):
        """The parts share one sandbox, and so one event loop."""
        self.metadata = {"test": f"{uuid.uuid4()} a&b=%20é"}
        sandbox = await done(self.Sandbox.create(timeout=600, metadata=self.metadata, envs={"KEPT": "kept"}))
        for part in [self.control_plane, self.commands, self.pty, self.files, self.watch, self.refusals]:
            with self.subTest(part.__name__):
                await part(sandbox)
        self.assertEqual([await done(sandbox.kill()), await done(sandbox.kill())], [True, False])
        self.assertFalse(await done(sandbox.is_running()))
        with self.assertRaises(e2b.SandboxNotFoundException):
            await done(sandbox.get_info())
        with self.assertRaises(e2b.TimeoutException):
            await done(sandbox.commands.run("true"))
        with self.assertRaises(e2b.TimeoutException):
            await done(sandbox.files.exists("file"))

    async def test_pausing_keeps_files(self):
        url = os.environ["STORED_URL"]
        options = {"api_url": url, "sandbox_url": url, "api_key": os.environ["STORED_KEY"]}
        # A busy node may take longer than the default of 55 s.
        options |= {"api_headers": {"prefer": "wait=300"}, "request_timeout": 310}
        sandbox = await done(self.Sandbox.create(**options))
        await done(sandbox.files.write("file", "still here"))
        await done(sandbox.pause())
        self.assertEqual((await done(sandbox.get_info())).state, e2b.SandboxState.PAUSED)
        resumed = await done(self.Sandbox.connect(sandbox.sandbox_id, **options))
        self.assertEqual(await done(resumed.files.read("file")), "still here")
        await done(resumed.kill())

    async def control_plane(self, sandbox):
        info = await done(sandbox.get_info())
        self.assertEqual((info.template_id, info.metadata, info.memory_mb), ("base", self.metadata, 256))
        paginator = self.Sandbox.list(query=e2b.SandboxQuery(metadata=self.metadata), limit=1)
        self.assertEqual([it.sandbox_id for it in await done(paginator.next_items())], [sandbox.sandbox_id])
        self.assertFalse(paginator.has_next)
        await done(sandbox.set_timeout(1200))
        again = await done(self.Sandbox.connect(sandbox.sandbox_id))
        self.assertGreaterEqual(((await done(again.get_info())).end_at - info.end_at).total_seconds(), 600)
        self.assertTrue(await done(again.is_running()))
        self.assertEqual((await done(sandbox.get_metrics()))[0].mem_total, 256 << 20)

    async def commands(self, sandbox):
        commands = sandbox.commands
        result = await done(commands.run("echo $USER $PWD $KEPT $OWN; echo é >&2", envs={"OWN": "own"}))
        self.assertEqual((result.exit_code, result.stdout, result.stderr), (0, "user /home/user kept own\n", "é\n"))
        with self.assertRaises(e2b.CommandExitException) as failed:
            await done(commands.run("exit 7"))
        self.assertEqual((failed.exception.exit_code, failed.exception.error), (7, "exit status 7"))
        with self.assertRaises(e2b.TimeoutException):
            await done(commands.run("sleep 600", timeout=1))

        cat = await done(commands.run("cat", background=True, stdin=True))
        await done(cat.disconnect())
        self.assertIn((cat.pid, ["-l", "-c", "cat"]), [(it.pid, list(it.args)) for it in await done(commands.list())])
        again = await done(commands.connect(cat.pid))
        await done(commands.send_stdin(cat.pid, "late\n"))
        await done(commands.close_stdin(cat.pid))
        self.assertEqual((await done(again.wait())).stdout, "late\n")

        sleeping = await done(commands.run("sleep 600", background=True))
        self.assertEqual([await done(sleeping.kill()), await done(sleeping.kill())], [True, False])
        with self.assertRaises(e2b.CommandExitException):
            await done(sleeping.wait())

    async def pty(self, sandbox):
        chunks = []
        terminal, wait = await self.open_pty(sandbox, e2b.PtySize(rows=30, cols=100), chunks.append)
        await done(sandbox.pty.resize(terminal.pid, e2b.PtySize(rows=10, cols=50)))
        await done(sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n"))
        self.assertEqual((await done(wait())).exit_code, 0)
        self.assertIn(b"10 50", b"".join(chunks))

    async def files(self, sandbox):
        files, data = sandbox.files, os.urandom(2 << 20)
        self.assertEqual((await done(files.write("a/text", "é"))).path, "/home/user/a/text")
        self.assertEqual(await done(files.read("a/text")), "é")
        for content, options in [(data, {}), (io.BytesIO(data), {}), (data, {"gzip": True, "use_octet_stream": True})]:
            await done(files.write("a/bytes", content, **options))
            self.assertTrue(await done(files.read("a/bytes", format="bytes")) == data)
            await done(files.remove("a/bytes"))
        names = ['a/b/é "x"', "a/back\\slash"]
        await done(files.write_files([{"path": name, "data": name} for name in names]))
        self.assertEqual([await done(files.read(name)) for name in names], names)
        await done(sandbox.commands.run("ln -s nowhere a/z"))
        listed = [it.name for it in await done(files.list("a", depth=2))]
        self.assertEqual(listed[:4], ["b", 'é "x"', "back\\slash", "text"])

        await done(files.write("a/text", "é", metadata={"author": "Ann"}))
        await done(files.rename("a/text", "moved"))
        info = await done(files.get_info("moved"))
        self.assertEqual((info.type, info.size, info.owner), (e2b.FileType.FILE, 2, "user"))
        self.assertEqual(info.metadata, {"author": "Ann"})
        self.assertEqual([await done(files.make_dir("new")), await done(files.make_dir("new"))], [True, False])
        self.assertFalse(await done(files.exists("a/text")))
        for call in [files.read, files.get_info, files.list]:
            with self.assertRaises(e2b.FileNotFoundException):
                await done(call("missing"))

    async def watch(self, sandbox):
        await done(sandbox.files.make_dir("watched"))
        handle, events = await self.open_watch(sandbox, "watched")
        await done(sandbox.files.write("watched/file", "1"))
        await until(lambda: len(events()) >= 2)
        kinds = e2b.FilesystemEventType
        self.assertEqual([(it.type, it.name) for it in events()], [(kinds.CREATE, "file"), (kinds.WRITE, "file")])
        await done(handle.stop())

    async def refusals(self, sandbox):
        with self.assertRaises(e2b.AuthenticationException):
            await done(self.Sandbox.create(api_key="wrong"))
        with self.assertRaises(e2b.AuthenticationException):
            await done(sandbox.commands.run("true", user="mallory"))
        with self.assertRaises(e2b.InvalidArgumentException):
            await done(sandbox.commands.run("true", cwd="missing"))
        with self.assertRaisesRegex(e2b.SandboxException, "does not support closing"):
            await done(self.Sandbox.create(allow_internet_access=False))
        with self.assertRaisesRegex(e2b.SandboxException, "does not support.*snapshots"):
            await done(sandbox.create_snapshot())


class Sync(Tests, unittest.IsolatedAsyncioTestCase):
    Sandbox = e2b.Sandbox

    async def open_pty(self, sandbox, size, on_data):
        terminal = sandbox.pty.create(size)
        return terminal, lambda: terminal.wait(on_pty=on_data)

    async def open_watch(self, sandbox, path):
        handle, events = sandbox.files.watch_dir(path), []
        return handle, lambda: events.extend(handle.get_new_events()) or events


class Async(Tests, unittest.IsolatedAsyncioTestCase):
    Sandbox = e2b.AsyncSandbox

    async def open_pty(self, sandbox, size, on_data):
        terminal = await sandbox.pty.create(size, on_data)
        return terminal, terminal.wait

    async def open_watch(self, sandbox, path):
        events = []
        return await sandbox.files.watch_dir(path, events.append), lambda: events


if __name__ == "__main__":
    unittest.main()
