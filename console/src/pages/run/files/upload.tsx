import type { Files } from "#client";
import { useState } from "preact/hooks";

import { byteSize } from "../../../lib/format.ts";
import { InputError } from "../../../lib/issues.ts";
import { Button } from "../../../ui/button.tsx";
import { FormDialog } from "../../../ui/dialog.tsx";
import { CheckField, FileField } from "../../../ui/form.tsx";
import { Meter } from "../../../ui/layout.tsx";

interface Props {
  files: Files;
  folder: string;
  onChanged: () => void;
}

export function Upload(props: Props) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button icon="upload" onClick={() => setOpen(true)}>
        Upload
      </Button>
      {isOpen && <UploadDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function UploadDialog({ files, folder, onChanged, onClose }: Props & { onClose: () => void }) {
  const [chosen, setChosen] = useState<File[]>([]);
  const [mayReplace, setMayReplace] = useState(false);
  const [sent, setSent] = useState<number>();
  const total = chosen.reduce((sum, { size }) => sum + size, 0);
  const pathOf = ({ name }: File) => `${folder.replace(/\/$/, "")}/${name}`;

  const upload = async () => {
    if (chosen.length === 0) throw new InputError("files", "are required");
    const taken = mayReplace ? [] : (await files.statMany(chosen.map(pathOf))).flatMap((entry) => entry?.name ?? []);
    if (taken.length > 0) throw new InputError("files", `of these names exist already: ${taken.join(", ")}`);
    setSent(0);
    try {
      for (const file of chosen) {
        await files.write(pathOf(file), file, { onProgress: (bytes) => setSent((old = 0) => old + bytes) });
      }
    } finally {
      setSent(undefined);
      onChanged();
    }
  };
  return (
    <FormDialog title={`Upload to ${folder}`} submit="Upload" onSubmit={upload} onClose={onClose}>
      <FileField name="files" label="Files" onChange={setChosen} />
      <CheckField name="replace" label="Replace those of the same name" value={mayReplace} onChange={setMayReplace} />
      {sent !== undefined && (
        <div class="stack tight">
          <Meter value={sent} of={total} />
          <span class="muted small">
            {byteSize(sent)} of {byteSize(total)}
          </span>
        </div>
      )}
    </FormDialog>
  );
}
