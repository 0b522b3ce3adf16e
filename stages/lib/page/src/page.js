"use strict";

let current = document.querySelector(".choice");

function select(choice) {
    for (const other of choice.parentElement.querySelectorAll(".choice")) {
        other.setAttribute("aria-expanded", other === choice);
        other.nextElementSibling.hidden = other !== choice;
    }
    current = choice;
    choice.focus();
}

function switchTheme() {
    const root = document.documentElement;
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme || preferred) === "dark" ? "light" : "dark";
}

document.addEventListener("click", ({ target }) => {
    if (target.closest(".choice")) {
        select(target.closest(".choice"));
    } else if (target.matches(".copy")) {
        getSelection().selectAllChildren(target.previousElementSibling);
        navigator.clipboard.writeText(target.previousElementSibling.textContent);
    } else if (target.id === "theme") {
        switchTheme();
    }
});

document.addEventListener("keydown", (event) => {
    // Away from the list, the arrows scroll as usual.
    const arrows = event.target.matches(".choice") ? { ArrowDown: 1, ArrowUp: -1 } : {};
    const move = { j: 1, k: -1, ...arrows }[event.key];
    const choices = [...document.querySelectorAll(".choice")];
    const next = choices[choices.indexOf(current) + move];
    if (next && !event.ctrlKey && !event.metaKey && !event.altKey) {
        event.preventDefault();
        select(next);
    }
});

if (current) {
    current.focus({ preventScroll: true });
}
