"use strict";

const root = document.documentElement;
const choices = [...document.querySelectorAll(".choice")];
const panelOf = (choice) => choice.parentElement.nextElementSibling;
let current = choices[0];

// The URL holds the place, and its entry in the history the theme, so a reload keeps both.
function remember(url) {
    history.replaceState({ theme: root.dataset.theme }, "", url);
}

function select(choice) {
    for (const other of choice.closest(".chooser").querySelectorAll(".choice")) {
        other.setAttribute("aria-expanded", other === choice);
        panelOf(other).hidden = other !== choice;
    }
    current = choice;
    remember(choice.dataset.url);
}

function reveal(choice) {
    select(choice);
    choice.focus({ preventScroll: true });
    for (const part of [choice, panelOf(choice).querySelector(".here")].filter(Boolean)) {
        part.scrollIntoView({ block: "nearest" });
    }
}

function followUrl() {
    const named = choices.find((it) => it.dataset.url === location.hash);
    if (named) {
        reveal(named);
    }
    return named;
}

function switchTheme() {
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme || preferred) === "dark" ? "light" : "dark";
    remember(location.href);
}

function copy(button) {
    const code = button.previousElementSibling;
    const say = (text) => {
        button.textContent = text;
        setTimeout(() => (button.textContent = "Copy"), 3000);
    };
    getSelection().selectAllChildren(code);
    // A page that is served over plain HTTP has no clipboard.
    Promise.resolve()
        .then(() => navigator.clipboard.writeText(code.textContent))
        .then(() => say("Copied"), () => say("Press Ctrl+C"));
}

document.addEventListener("click", ({ target }) => {
    if (target.closest(".choice")) {
        select(target.closest(".choice"));
    } else if (target.matches(".copy")) {
        copy(target);
    } else if (target.id === "theme") {
        switchTheme();
    }
});

document.addEventListener("keydown", (event) => {
    const focused = event.target.closest(".choice");
    // Away from the lists, the arrows scroll as usual.
    const arrows = event.target.closest(".chooser") ? { ArrowDown: 1, ArrowUp: -1 } : {};
    const move = { j: 1, k: -1, ...arrows, ...(focused && { Enter: 0, " ": 0 }) }[event.key];
    const next = choices[choices.indexOf(focused || current) + move];
    if (next && !event.ctrlKey && !event.metaKey && !event.altKey) {
        event.preventDefault();
        reveal(next);
    }
});

addEventListener("hashchange", followUrl);
addEventListener("beforeprint", () => {
    document.querySelectorAll("details").forEach((it) => (it.open = true));
});

if (history.state && history.state.theme) {
    root.dataset.theme = history.state.theme;
}
if (!followUrl() && current) {
    current.focus({ preventScroll: true });
}
