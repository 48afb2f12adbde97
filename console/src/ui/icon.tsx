const CIRCLE = "M14.25 8a6.25 6.25 0 1 1-12.5 0 6.25 6.25 0 0 1 12.5 0Z";

const PATHS = {
  pass: `${CIRCLE}M5.5 8.2l1.8 1.8 3.2-3.6`,
  fail: `${CIRCLE}M6 6l4 4M10 6l-4 4`,
  info: `${CIRCLE}M8 7.5V11M8 5v.01`,
  clock: `${CIRCLE}M8 4.75V8l2 1.5`,
  warning: "M8 2l6.5 11.5h-13ZM8 6.5v3M8 11.5v.01",
  plus: "M8 3v10M3 8h10",
  play: "M4.5 3l8 5-8 5Z",
  copy: "M5.5 5.5h8v8h-8ZM2.5 10.5v-8h8",
  check: "M3 8.5l3.2 3L13 4.5",
  choose: "M5 6l3-3 3 3M5 10l3 3 3-3",
  theme: "M13.75 9.5A6 6 0 1 1 6.5 2.25a4.9 4.9 0 0 0 7.25 7.25Z",
  up: "M4 10l4-4 4 4",
  down: "M4 6l4 4 4-4",
  right: "M6 4l4 4-4 4",
  start: "M3.5 3h9M8 13V6M5 9l3-3 3 3",
  end: "M3.5 13h9M8 3v7M5 7l3 3 3-3",
  download: "M2.5 10.5v3h11v-3M8 2.5V10M5 7l3 3 3-3",
  upload: "M2.5 10.5v3h11v-3M8 10V2.5M5 5.5l3-3 3 3",
  folder: "M2 3.5h4.5L8 5.5h6v7H2Z",
  file: "M3.5 2h6l3 3v9h-9ZM9.5 2v3h3",
  remove: "M4 4l8 8M12 4l-8 8",
  leave: "M6.5 2.5h-4v11h4M6.5 8h7M11 5.25L13.75 8 11 10.75",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
