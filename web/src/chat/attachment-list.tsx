import { t } from "../i18n";
import { Icon, IconButton } from "../ui/icon";
import type { Attachment } from "./chat";

export function AttachmentList({ files, onRemove }: { files: Attachment[]; onRemove?: (file: Attachment) => void }) {
  if (files.length === 0) return null;
  return (
    <ul class="attachments">
      {files.map((file) => (
        <li key={file}>
          {file.kind === "image" ? <img src={file.url} alt="" /> : <Icon name="file" />}
          <span>{file.name}</span>
          {onRemove && <IconButton icon="close" label={t().remove(file.name)} onClick={() => onRemove(file)} />}
        </li>
      ))}
    </ul>
  );
}
