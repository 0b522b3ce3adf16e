#pragma once

#include <map>
#include <string>
#include <vector>

class Payroll {
public:
    void hire(const std::string &id, long salary);
    bool isWorker(const std::string &id) const;

    // An intern earns 0, so someone who does not work here earns -1.
    long getSalary(const std::string &id) const;

    // The mean salary of those on the list who work here, or 0 if none does.
    long getAverageSalary(const std::vector<std::string> &ids) const;

private:
    std::map<std::string, long> salaries;
    int hired = 0;
};
