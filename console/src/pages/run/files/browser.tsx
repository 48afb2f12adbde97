import type { FileEntry, Files } from "#client";
import { useState } from "preact/hooks";

import { byteSize } from "../../../lib/format.ts";
import { useLoad } from "../../../lib/hooks.ts";
import { Button } from "../../../ui/button.tsx";
import { Download } from "../../../ui/download.tsx";
import { Await, Empty, Failure } from "../../../ui/feedback.tsx";
import { Icon } from "../../../ui/icon.tsx";
import { Time } from "../../../ui/layout.tsx";
import { Table, type Column } from "../../../ui/table.tsx";
import { Upload } from "./upload.tsx";

const ROWS_AT_FIRST = 200;

interface Props {
  files: Files;
  path: string;
  linkTo: (path: string) => string;
}

async function readFolder(files: Files, path: string, signal: AbortSignal) {
  const [folder, entries] = await Promise.all([files.stat(path, { signal }), files.list(path, { signal })]);
  const foldersFirst = (a: FileEntry, b: FileEntry) => Number(b.type === "directory") - Number(a.type === "directory");
  return { path: folder?.path ?? path, entries: entries.sort(foldersFirst) };
}

export function FileBrowser({ files, path, linkTo }: Props) {
  const loaded = useLoad((signal) => readFolder(files, path, signal), [path]);
  const [downloadError, setDownloadError] = useState<unknown>();
  const [rows, setRows] = useState(ROWS_AT_FIRST);
  const folder = loaded.data;

  const download = ({ name, path, type }: FileEntry) => {
    const shared = { label: `Download ${name}`, onError: setDownloadError };
    if (type === "other") return null;
    if (type !== "directory") return <Download {...shared} fileName={name} read={() => files.stream(path)} />;
    return <Download {...shared} fileName={`${name}.tar.gz`} read={() => files.readArchive(path, { gzip: true })} />;
  };
  const columns: Column<FileEntry>[] = [
    { title: "Name", class: "wrap", cell: (entry) => <Name entry={entry} linkTo={linkTo} /> },
    { title: "Size", cell: ({ type, size }) => type === "file" && byteSize(size) },
    { title: "Mode", class: "wide-only mono", cell: ({ mode }) => mode.toString(8) },
    { title: "Changed", class: "wide-only", cell: ({ modifiedAt }) => <Time at={modifiedAt} /> },
    { title: "Actions", class: "end", cell: download },
  ];
  return (
    <>
      <div class="row spread">
        <Breadcrumbs path={folder?.path ?? path} linkTo={linkTo} />
        <div class="row">
          <Button onClick={loaded.reload}>Refresh</Button>
          {folder && <Upload files={files} folder={folder.path} onChanged={loaded.reload} />}
        </div>
      </div>
      {downloadError !== undefined && <Failure error={downloadError} />}
      <Await loaded={loaded}>
        {({ entries }) => (
          <>
            <div class="card">
              {entries.length > 0 ? (
                <Table label="Files" columns={columns} rows={entries.slice(0, rows)} rowKey={({ path }) => path} />
              ) : (
                <Empty title="This folder is empty" />
              )}
            </div>
            {entries.length > rows && (
              <Button onClick={() => setRows(rows * 2)}>Show more of the {entries.length.toLocaleString()}</Button>
            )}
          </>
        )}
      </Await>
    </>
  );
}

function Name({ entry: { name, path, type, target }, linkTo }: { entry: FileEntry } & Pick<Props, "linkTo">) {
  return (
    <span class="file-name">
      <Icon name={type === "directory" ? "folder" : "file"} />
      <span>
        {type === "directory" ? <a href={linkTo(path)}>{name}</a> : name}
        {target !== undefined && (
          <>
            {" → "}
            <a href={linkTo(`${path}/`)} title="Open it as a folder">
              {target}
            </a>
          </>
        )}
      </span>
    </span>
  );
}

function Breadcrumbs({ path, linkTo }: Omit<Props, "files">) {
  const names = path.startsWith("/") ? path.split("/").filter(Boolean) : [];
  return (
    <nav class="breadcrumbs mono" aria-label="Folder">
      <a href={linkTo("/")} aria-label="The root folder">
        /
      </a>
      {names.map((name, index) => (
        <a href={linkTo(`/${names.slice(0, index + 1).join("/")}`)}>{name}/</a>
      ))}
    </nav>
  );
}
