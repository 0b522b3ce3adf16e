// Reads commands from the file named by its argument:
//     hire ID SALARY
//     average ID...
#include <fstream>
#include <iostream>
#include <sstream>

#include "payroll.h"

static void execute(Payroll &payroll, std::istringstream words) {
    std::string command, id;
    words >> command;
    if (command == "hire") {
        long salary = 0;
        words >> id >> salary;
        payroll.hire(id, salary);
    } else if (command == "average") {
        std::vector<std::string> ids;
        while (words >> id)
            ids.push_back(id);
        std::cout << payroll.getAverageSalary(ids) << '\n';
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        std::cerr << "usage: payroll FILE\n";
        return 2;
    }
    std::ifstream file(argv[1]);
    Payroll payroll;
    for (std::string line; std::getline(file, line);)
        execute(payroll, std::istringstream(line));
}
